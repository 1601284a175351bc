"""One message at a time, to each channel's stand-in."""

import base64
import json
import logging
import re
import ssl
import subprocess
import time
from datetime import UTC, datetime
from email.utils import formatdate

import pytest
from aiosmtpd.smtp import AuthResult
from standardwebhooks import Webhook as Verifier

from tests.alerts import fakes
from tidegauge import TidegaugeError
from tidegauge.alerts import http
from tidegauge.alerts.channels import open_channel
from tidegauge.alerts.channels.base import Envelope
from tidegauge.alerts.compose import Composer
from tidegauge.alerts.problems import Problem
from tidegauge.alerts.sending import Sender
from tidegauge.config.alerts import AlertSettings
from tidegauge.results import Finding, Incident, Ownership, Segment, TableResult

NOW = datetime(2026, 6, 18, tzinfo=UTC)
COMPOSER = Composer(AlertSettings(app_url="https://tidegauge.example.com/"), "default", NOW)
MARKUP = (
    "<!channel> <users/all> <b>[a](http://x) {{DATE(2026)}} {noformat} [code] "
    "=?utf-8?q?=0D=0ABcc:_x@example.com?=\r\nBcc: x@example.com\u2028\ud800"
)
PNG = b"\x89PNG chart"


def alert(name="orders", text="ios", more=0, **ownership):
    lead = Finding("column", "mean", f"The mean of {text} fell", text, bucket=datetime(2026, 6, 16))
    lead.observed, lead.expected, lead.lower, lead.upper = 240, 1000, 905, 1080
    lead.score, lead.rows, lead.advice = -19.4, 760, "Check the loader."
    others = [
        Finding("segment", "row_count", f"{text} lost {n} rows", segment=Segment("store", str(n)))
        for n in range(more)
    ]
    for n, finding in enumerate(others):
        finding.score, finding.observed = -n, float("nan")
        lead.samples = [{"note": text}]
    incident = Incident(7, name, f"{text} went wrong", "high", [lead, *others], NOW)
    incident.segments = [Segment("platform", text)]
    ownership = {"owners": ["@data-eng"], "runbook": "https://wiki.example.com/o"} | ownership
    table = TableResult(name, "fail", every="day", ownership=Ownership(**ownership))
    return COMPOSER.about(Problem(table, incident), "opened")


def send(service, message=None, chart=None, **settings):
    ((kind, given),) = service.route.items()
    if settings:
        given = (given if isinstance(given, dict) else {}) | settings
    envelope = Envelope("ab12", "ab12", chart=lambda: chart)
    return Sender(kind, open_channel(kind, given)).once(message or alert(), envelope)


@pytest.mark.parametrize("kind", fakes.CHATS + fakes.TICKETS)
def test_an_alert_has_all_that_it_takes_to_act(start, kind):
    service = start(kind)
    assert send(service).status == "sent"
    for part in (
        *("orders", "Tue 16 Jun", "240, expected 905 to 1,080", "76% below", "19.4 deviations"),
        *("760", "platform = ios", "high", "@data-eng", "Check the loader."),
        *("https://wiki.example.com/o", "https://tidegauge.example.com/incidents/7"),
    ):
        assert part in service.text


@pytest.mark.parametrize("kind", fakes.ALL)
@pytest.mark.parametrize("letter", ["&", "🌊"])
def test_a_huge_incident_fits_and_says_what_is_left_out(start, kind, letter):
    service = start(kind)
    people = [f"p{n}@example.com" for n in range(30)]
    message = alert(letter * 300, letter * 20_000, more=150, subscribers=people)
    assert send(service, message).status == "sent"
    assert len(service.accepted) == 1
    assert re.search(r'and 1\d\d more|"findings_left_out": 1\d\d', service.text)


def test_many_segments_are_counted_and_the_worst_are_listed():
    message = alert(more=12)
    assert message.facts["Findings"] == "13, in 12 segments"
    assert message.listing[0] == "• store = 11: ios lost 11 rows"
    assert message.listing[5:] == ["… and 7 more"]


LIVE_MARKUP = {
    fakes.SlackWebhook: ["<!channel>", "<users", "<b>"],
    fakes.SlackBot: ["<!channel>", "<users", "<b>"],
    fakes.Teams: ["{{DATE(", '"TextBlock"', "FactSet"],
    fakes.GoogleChat: ["<users/all>", "<b>[a]"],
    fakes.Smtp: ["<users", "<b>[a]"],
    fakes.ServiceNow: ["[code]"],
    fakes.JiraDataCenter: ["{noformat} [code]"],
}


@pytest.mark.parametrize("kind", fakes.ALL)
def test_data_stays_text(start, kind):
    service = start(kind)
    message = alert(MARKUP, MARKUP, more=1, owners=[MARKUP], runbook="javascript:alert(1)")
    assert send(service, message).status == "sent"
    assert len(service.accepted) == 1
    assert "Runbook" not in message.links
    # A ticket's title is plain text.
    rendered = service.accepted[0]["description"] if kind in fakes.TICKETS[1:] else service.text
    for markup in LIVE_MARKUP.get(kind, []):
        assert markup not in rendered


def test_data_adds_no_header_to_a_mail(start):
    smtp = start(fakes.Smtp)
    send(smtp, alert("=?utf-8?q?a=0D=0ABcc:_x@example.com?=", "\nCc: x@example.com\n"))
    assert not {"Bcc", "Cc"} & set(smtp.accepted[0].keys())
    assert smtp.recipients == [["data@example.com"]]


def test_a_mail_shows_the_chart_inline(start):
    smtp = start(fakes.Smtp)
    send(smtp, chart=PNG)
    parts = list(smtp.accepted[0].walk())
    assert [part.get_content_type() for part in parts] == [
        *("multipart/alternative", "text/plain", "multipart/related", "text/html", "image/png")
    ]
    assert parts[-1].get_content() == PNG
    assert f'src="cid:{parts[-1]["Content-ID"].strip("<>")}"' in smtp.text


def test_a_refused_recipient_is_a_failure_and_the_others_get_the_mail(start):
    smtp = start(fakes.Smtp)
    delivery = send(smtp, to="data@example.com, gone@example.com")
    assert (delivery.status, smtp.recipients) == ("failed", [["data@example.com"]])
    assert "gone@example.com (550 No such user)" in delivery.detail


@pytest.mark.parametrize(("reply", "status"), [("451 Later", "sent"), ("554 No", "failed")])
def test_only_a_temporary_smtp_reply_is_tried_again(start, reply, status):
    smtp = start(fakes.Smtp)
    smtp.faults = [reply]
    assert send(smtp).status == status


def test_mail_never_falls_back_to_plain_text(start):
    smtp = start(fakes.Smtp)
    assert "STARTTLS" in send(smtp, security=None).detail
    assert not smtp.accepted


@pytest.mark.servers
@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_verifies_the_certificate_and_logs_in(start, tmp_path, security):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=smtp -addext"
    command = [*make.split(), "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    class WithOAuth(fakes.Smtp):
        async def auth_XOAUTH2(self, server, arguments):
            given = base64.b64decode(arguments[1])
            return AuthResult(success=given == b"user=ana\1auth=Bearer s3cret\1\1", handled=False)

    smtp = start(
        WithOAuth,
        **{"tls_context" if security == "starttls" else "ssl_context": context},
        auth_required=True,
        auth_require_tls=security == "starttls",
        auth_callback=lambda mechanism, user, password: password == b"s3cret",
    )
    login = {"security": security, "user": "ana"}
    assert "CERTIFICATE_VERIFY_FAILED" in send(smtp, **login, password="s3cret").detail
    login["ca_file"] = tmp_path / "cert"
    assert "login refused (535)" in send(smtp, **login, password="mistaken").detail
    assert send(smtp, **login, password="s3cret").status == "sent"
    assert send(smtp, **login, oauth_token="s3cret").detail is None


def test_slack_mentions_people_and_attaches_the_chart(start):
    slack = start(fakes.SlackBot)
    people = ["ana@example.com", "nobody@example.com", "@data-eng", "@U0BOB", "@channel"]
    send(slack, alert(owners=people), PNG, mentions={"@data-eng": "S0ENG"})
    (posted,) = slack.accepted
    mentions = {"type": "mrkdwn", "text": "<@U0ANA> <!subteam^S0ENG> <@U0BOB>", "verbatim": True}
    assert posted["blocks"][-1]["text"] == mentions
    assert [(file["content"], file["thread"]) for file in slack.files] == [(PNG, posted["ts"])]


def test_slack_posts_once_when_it_may_neither_upload_nor_look_up(start):
    slack = start(fakes.SlackBot)
    slack.scopes = {"chat"}
    delivery = send(slack, alert(owners=["ana@example.com"]), PNG)
    assert (delivery.status, len(slack.accepted)) == ("sent", 1)
    assert "files:write" in delivery.detail


def test_a_slack_error_in_a_200_is_a_failure(start):
    delivery = send(start(fakes.SlackBot), channel="nowhere")
    assert (delivery.status, delivery.detail.split(".")[0]) == ("failed", "channel_not_found")


def test_teams_mentions_by_address(start):
    teams = start(fakes.Teams)
    send(teams, alert(subscribers=["ana@example.com"]))
    (mention,) = teams.accepted[0]["msteams"]["entities"]
    assert mention["mentioned"]["id"] == "ana@example.com"
    assert teams.accepted[0]["body"][-1]["text"] == mention["text"]


def test_a_webhook_is_signed_with_each_secret_and_keeps_its_id(hook):
    secrets = [f"whsec_{base64.b64encode(bytes([n] * 32)).decode()}" for n in (1, 2)]
    hook.faults = [(503, "")]
    send(hook, url=hook.url, secret=secrets)
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 1
    for secret in secrets:
        body = Verifier(secret).verify(hook.requests[1].body, dict(hook.requests[1].headers))
        assert (body["type"], body["timestamp"]) == ("incident.opened", NOW.isoformat())
        assert (body["data"]["table"], body["data"]["findings"][0]["observed"]) == ("orders", 240)


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed(hook, waits, monkeypatch, as_date):
    monkeypatch.setattr(time, "time", lambda: 1_700_000_000)
    after = formatdate(1_700_000_007, usegmt=True) if as_date else "7"
    hook.faults = [(429, "", {"Retry-After": after})]
    assert (send(hook).status, waits) == ("sent", [7])


@pytest.mark.parametrize(
    ("status", "tries"), [(302, 1), (400, 1), (401, 1), (410, 1), (408, 3), (429, 3), (500, 3)]
)
def test_which_statuses_are_tried_again(hook, status, tries):
    hook.outage = status, "", {"Location": f"{hook.base}/elsewhere"}
    assert (send(hook).status, len(hook.requests)) == ("failed", tries)


def test_a_request_that_may_have_arrived_is_not_repeated_at_once(hook, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT", 0.05)
    hook.on_request = lambda request: time.sleep(0.3)
    assert "no answer" in send(hook).detail
    assert len(hook.requests) <= 1


@pytest.mark.parametrize("kind", [kind for kind in fakes.ALL if kind is not fakes.Smtp])
def test_no_secret_is_in_an_error_or_a_log(start, kind, caplog):
    caplog.set_level(logging.DEBUG)
    service = start(kind)
    service.on_request = lambda r: (404, f"No {r.path} {json.dumps(r.query)} {r.body[:60]}")
    refused = send(service).detail
    service.close()
    assert "HTTP 404" in refused
    assert "s3cret" not in refused + send(service).detail + caplog.text


@pytest.mark.parametrize("kind", [fakes.ServiceNow, fakes.JiraCloud, fakes.SlackBot])
def test_a_page_in_place_of_the_api_is_a_failure(start, kind):
    service = start(kind)
    service.outage = 200, "<html>Hibernating</html>"
    assert "did not come from its API" in send(service).detail


def test_jira_names_the_field_that_it_wants(start):
    assert "valid project is required" in send(start(fakes.JiraCloud), project="OPS").detail


@pytest.mark.parametrize(
    ("kind", "settings", "problem"),
    [
        ("slak", "x", 'Did you mean "slack"'),
        ("slack", "${SLACK_WEBHOOK}", "SLACK_WEBHOOK is not set"),
        ("slack", None, "either a webhook URL, or a token and a channel"),
        ("slack", {"token": "s3cret"}, "a token and a channel"),
        ("teams", "example.com/s3cret", "not a web address"),
        ("teams", "", "it is empty"),
        ("webhook", {"url": "http://127.0.0.1/", "secret": "s3cret"}, "openssl rand"),
        ("jira", {"url": "http://127.0.0.1", "projekt": "A"}, 'Did you mean "project"'),
        ("email", "data@example.com", "email.from: this setting is needed"),
        ("email", {"to": "data", "from": "a@example.com", "host": "h"}, "not an email address"),
        ("servicenow", "http://127.0.0.1", "a user and a password"),
    ],
)
def test_faulty_settings_name_the_remedy(kind, settings, problem):
    with pytest.raises(TidegaugeError, match=problem) as caught:
        open_channel(kind, settings)
    assert "s3cret" not in str(caught.value)
