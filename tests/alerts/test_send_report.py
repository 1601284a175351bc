"""`tidegauge send-report`. Every cloud client is pointed at loopback, with made-up credentials."""

import base64
import json
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.alerts import fakes

HTML = "text/html; charset=utf-8"


@pytest.fixture
def send(scene, cli, monkeypatch):
    scene.open()
    scene.check()
    for name in ("AWS_EC2_METADATA_DISABLED", "NO_GCE_CHECK", "GCSFS_NO_TELEMETRY"):
        monkeypatch.setenv(name, "true")

    def send(*arguments, routes=()):
        Path("tidegauge.yml").write_text(json.dumps({"store": "store", "alerts": list(routes)}))
        return cli("send-report", *arguments)

    return send


def test_by_email_and_slack_even_when_another_fails(send, start):
    smtp, slack, broken = start(fakes.Smtp), start(fakes.SlackBot), start(fakes.SlackWebhook)
    broken.outage = 404, "no_service"
    routes = [broken.route, slack.route, smtp.route | {"name": "team"}]
    result = send("slack", "team", "--report-url", "https://example.com/r", routes=routes)
    assert (result.code, "no_service" in result.err) == (2, True)
    assert smtp.accepted[0]["Subject"] == "[Report] 1 table: 1 failed. 1 open incident."
    (attachment,) = smtp.accepted[0].iter_attachments()
    assert attachment.get_filename() == slack.files[0]["name"] == "tidegauge-report.html"
    assert attachment.get_payload(decode=True) == slack.files[0]["content"]
    assert b"row_count is off" in slack.files[0]["content"]


def test_a_report_that_slack_does_not_take_is_a_failure(send, start):
    slack = start(fakes.SlackBot)
    slack.scopes = {"chat"}
    assert send("slack", routes=[slack.route]).code == 2


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ([], "Say where"),
        (["email"], 'No route of `alerts` is called "email"'),
        (["slack"], "cannot take a file"),
        (["ftp://host/path"], "s3://BUCKET/PATH"),
        (["s3://key:s3cret@bucket"], "no credentials"),
        (["--s3-acl", "public-read"], "who can read"),
    ],
)
def test_mistakes(send, hook, arguments, problem):
    result = send(*arguments, routes=[{"slack": hook.url}])
    assert (result.code, hook.requests) == (2, [])
    assert problem in result.err
    assert "s3cret" not in result.err


@pytest.mark.servers
def test_s3(send):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        login = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy-s3cret"}
        s3 = boto3.client("s3", "us-east-1", endpoint_url=endpoint, **login)
        s3.create_bucket(Bucket="reports")
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in login.items()]
        flags += ["--s3-endpoint-url", endpoint, "--aws-region-name", "us-east-1"]
        assert "s3://reports/daily/latest.html" in send("s3://reports/daily", *flags).out
        send("--s3-bucket-name", "reports", "--bucket-file-path", "x/index.html", *flags)
        keys = [item["Key"] for item in s3.list_objects_v2(Bucket="reports")["Contents"]]
        assert (len(keys), keys[1], keys[3]) == (4, "daily/latest.html", "x/index.html")
        latest = s3.get_object(Bucket="reports", Key=keys[1])
        assert (latest["ContentType"], b"row_count is off" in latest["Body"].read()) == (HTML, True)
        missing = send("s3://nowhere", *flags)
        assert (missing.code, "no bucket nowhere" in missing.err) == (2, True)
    finally:
        server.stop()


class Bucket(fakes.Service):
    def handle(self, request):
        if request.method in ("POST", "PUT"):
            self.accepted.append(request)
        return 201 if request.method == "PUT" else 200, {"name": "report"}


@pytest.mark.servers
def test_gcs(send, start, monkeypatch):
    bucket = start(Bucket)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", bucket.base)
    assert send("gs://reports/daily/").code == 0
    _, latest = bucket.accepted
    assert latest.path == "/upload/storage/v1/b/reports/o"
    for part in ("daily/latest.html", HTML, "row_count is off"):
        assert part.encode() in latest.body


@pytest.mark.servers
def test_azure(send, start):
    bucket = start(Bucket)
    key = base64.b64encode(b"dummy").decode()
    login = f"AccountName=shop;AccountKey={key};BlobEndpoint={bucket.base}/shop"
    assert send("--azure-container-name", "reports", "--azure-connection-string", login).code == 0
    _, latest = bucket.accepted
    assert unquote(latest.path) == "/shop/reports/latest.html"
    assert latest.headers["x-ms-blob-content-type"] == HTML
    assert b"row_count is off" in latest.body
