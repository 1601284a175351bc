"""Files in a bucket, on moto's S3."""

import gzip
import io
import sys

import polars as pl
import pytest

from tests.files.helpers import opened
from tidegauge.errors import TidegaugeError
from tidegauge.files import read_frame


@pytest.fixture
def bucket(monkeypatch, tmp_path):
    """Yields a function that uploads to s3://lake."""
    for name, value in {
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(tmp_path / "none"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "none"),
        "NO_PROXY": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    client = boto3.client("s3")
    client.create_bucket(Bucket="lake")
    yield lambda key, body: client.put_object(Bucket="lake", Key=key, Body=body)
    server.stop()


@pytest.mark.servers
def test_files_globs_and_folders_in_a_bucket(bucket):
    pl.DataFrame({"n": [4]}).write_parquet(parquet := io.BytesIO())
    bucket("shop/events/region=eu/part-0.parquet", parquet.getvalue())
    bucket("shop/events/_SUCCESS", b"")
    bucket("shop/orders_1.csv", b"n;m\n1,5;x\n")
    bucket("shop/orders_2.csv.gz", gzip.compress(b"n;m\n2,5;y\n"))
    bucket("shopping/other.csv", b"a\n1\n")
    with opened("s3://lake/shop/") as engine:
        assert (engine.identity, engine.tables()) == ("s3://lake/shop", ["events", "orders"])
        assert engine.fetch("SELECT sum(o.n), max(region) FROM orders o, events") == [(4.0, "eu")]
        before = engine.describe("orders").parts
    assert read_frame("s3://lake/shop/orders_1.csv").rows() == [(1.5, "x")]
    bucket("shop/orders_1.csv", b"n;m\n9,5;x\n")
    with opened("s3://lake/shop/orders_*") as engine:
        after = engine.describe("orders").parts
    assert [before[name] == after[name] for name in before] == [False, True]
    for url in ("s3://lake/nothing.csv", "s3://no-such-bucket/t.csv"):
        with pytest.raises(TidegaugeError, match=url):
            opened(url)


@pytest.mark.parametrize(
    ("scheme", "module", "extra"),
    [("s3", "s3fs", "s3"), ("gs", "gcsfs", "gcs"), ("az", "adlfs", "azure")],
)
def test_a_missing_driver_names_its_extra(monkeypatch, scheme, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(TidegaugeError, match=f"`{extra}` extra"):
        opened(f"{scheme}://lake/t.csv")
