"""A store in a bucket: on moto for S3, and on fakes for GCS and Azure."""

import threading
from contextlib import closing
from pathlib import Path

import pytest

from tests.store import clouds
from tests.store.helpers import at_once, broken, contents, kill_while_locked, python, sql
from tidegauge.store import Store, StoreError, bucket, lease
from tidegauge.store.objects import CloudObject, ConflictError, object_at

pytestmark = pytest.mark.servers


@pytest.fixture
def s3(monkeypatch, tmp_path):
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
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    # One request at a time, since moto's check of a condition and its write are two steps.
    server = make_server("127.0.0.1", 0, DomainDispatcherApplication(create_backend_app))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
    boto3.client("s3").create_bucket(Bucket="stores")
    yield f"s3://stores/{tmp_path.name}"
    server.shutdown()


@pytest.fixture
def gs(monkeypatch):
    with closing(clouds.Google()) as cloud:
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", cloud.url)
        yield "gs://stores/team a"


@pytest.fixture
def az(monkeypatch):
    with closing(clouds.Azure()) as cloud:
        login = f"AccountName=dummy;AccountKey=ZHVtbXk=;BlobEndpoint={cloud.url}/dummy"
        monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", login)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield "az://stores/team a"


@pytest.fixture(params=["s3", "gs", "az"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def writes(monkeypatch):
    """The names of the objects that this process writes."""
    names, write = [], CloudObject.write

    def noting(self, *arguments):
        names.append(self.key.rpartition("/")[2])
        return write(self, *arguments)

    monkeypatch.setattr(CloudObject, "write", noting)
    return names


def add_run(store, name):
    with store.transaction() as connection:
        connection.exec_driver_sql(
            "INSERT INTO runs (environment, as_of, started_at) VALUES (?, date(), date())", (name,)
        )


def test_a_mistyped_bucket_is_named(cli, gs):
    Path("t.csv").write_text("a\n1\n")
    assert "there is no bucket stors" in cli("check", "t.csv", "--store", "gs://stors/a").err
    assert cli("check", "t.csv").code == 0
    assert "no bucket stors" in cli("send-report", "gs://stors/a").err


def test_a_program_that_used_a_bucket_ends_quietly(url):
    object_at(f"{url}/t.csv").write(b"a\n1\n", None)
    Path("t.csv").write_text("a\n1\n")
    # gcsfs's reader would ask Google about the bucket.
    target = "t.csv" if url.startswith("gs:") else f"{url}/t.csv"
    code = f"import tidegauge; print(tidegauge.check({target!r}, store={url!r}).exit_code())"
    assert python(code).communicate(timeout=300)[0] == "0\n"


def test_a_write_needs_the_current_version(url):
    one = object_at(f"{url}/one")
    assert one.read() == (None, b"")
    first = one.write(b"first", None)
    second = one.write(b"second", first)
    for stale in (None, first):
        with pytest.raises(ConflictError):
            one.write(b"third", stale)
    assert one.write(b"second", first) == second  # As when the answer was lost.
    assert one.read() == (second, b"second")


def test_history_and_alerts_outlast_the_runner(cli, url, hook):
    assert "There is no store" in cli("incidents", "--store", url).err
    for _ in range(2):
        assert (done := cli("monitor", *broken(), "--store", url, "--webhook", hook.url)).code == 0
    assert (len(hook.accepted), "No alert is due" in done.out) == (1, True)
    assert cli("incidents", "resolve", 1, "--store", url).code == 0
    assert sql(url, "SELECT state FROM tidegauge_incidents") == [("resolved",)]


def test_a_run_uploads_once_and_readers_write_nothing(cli, s3, hook, writes):
    cli("check", *broken(), "--store", "local")
    assert cli("store", "copy", "local", s3).code == 0
    assert contents(s3) == contents("local")
    writes.clear()
    for command in (
        ("incidents",),
        ("store", "info"),
        ("store", "prune", "--keep", "1d", "--dry-run"),
        ("publish", "bi.duckdb"),
        ("backtest", *broken()),
        ("monitor", *broken(), "--dry-run", "--webhook", hook.url),
    ):
        assert (cli(*command, "--store", s3).code, writes) == (0, []), command
    cli("check", *broken(), "--store", s3)
    assert writes.count("store.sqlite") == 1


def test_monitors_at_once_lose_no_run_and_send_one_alert(s3, hook):
    arguments = "monitor", *broken(), "--store", s3, "--webhook", hook.url
    statuses, output = at_once(3, *arguments, setup="import s3fs")
    assert statuses == "[0, 0, 0]", output
    assert (len(hook.accepted), sql(s3, "SELECT count(*) FROM results")) == (1, [(3,)])


def test_the_lock_of_a_killed_run_lapses(cli, s3, monkeypatch):
    cli("check", *broken(), "--store", s3)
    kill_while_locked(s3)
    monkeypatch.setattr(lease, "LAPSES_AFTER", 0.5)
    assert cli("check", *broken(), "--store", s3).code == 1
    assert sql(s3, "SELECT count(*) FROM results") == [(2,)]


def test_a_run_that_lost_its_lock_overwrites_nothing(s3, monkeypatch):
    monkeypatch.setattr(bucket, "FRESH_FOR", 0)
    with Store(s3) as slow, Store(s3) as other:
        with pytest.raises(StoreError, match="Nothing was overwritten"), slow.session():
            add_run(slow, "slow")
            marker = object_at(f"{s3}/store.sqlite.lock")
            marker.write(b"", marker.stamp().version)
            add_run(other, "other")
        add_run(slow, "again")
        with other.reading() as connection:
            names = connection.exec_driver_sql("SELECT environment FROM runs").scalars().all()
    assert names == ["other", "again"]


def test_a_damaged_object_and_a_missing_bucket_are_explained(cli, s3):
    damaged = object_at(f"{s3}/store.sqlite")
    version = damaged.write(b"Not a database at all. " * 20, None)
    assert "left untouched" in cli("check", *broken(), "--store", s3).err
    assert damaged.stamp().version == version
    assert "there is no bucket" in cli("check", *broken(), "--store", "s3://absent/x").err


def test_damage_deep_in_the_file_is_found_before_anything_is_written(s3):
    with Store(s3) as store:
        add_run(store, "first")
        with store.reading() as connection:
            query = "SELECT rootpage FROM sqlite_master WHERE name = 'incidents'"
            page = connection.exec_driver_sql(query).scalar()
    stored = object_at(f"{s3}/store.sqlite")
    version, content = stored.read()
    at = (page - 1) * 4096
    version = stored.write(content[:at] + b"x" * 4096 + content[at + 4096 :], version)
    with pytest.raises(StoreError, match="left untouched"), Store(s3) as store:
        add_run(store, "second")
    assert stored.stamp().version == version
