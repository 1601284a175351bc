"""Stand-ins for each service on loopback, which enforce its documented limits and errors."""

import base64
import json
import re
import socket
import threading
from contextlib import suppress
from dataclasses import dataclass
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

HOOK = "/services/T0001/s3cretHookPath"
TOKEN = "xoxb-s3cret-token"
ROUTING_KEY = "s3cret" + "0" * 26
BASIC = "Basic " + base64.b64encode(f"ana@example.com:{TOKEN}".encode()).decode()


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes

    @property
    def json(self):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        return json.loads(self.body, parse_constant=refuse)


class Service:
    """`faults` are answers given in place of the next requests, `late_faults` after their work."""

    def __init__(self):
        self.requests, self.accepted, self.faults, self.late_faults = [], [], [], []
        self.outage = None
        self.on_request = lambda request: None
        service = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                query = dict(parse_qsl(url.query))
                request = Request(self.command, url.path, query, self.headers, body)
                status, content, *headers = service.answer(request)
                data = (content if isinstance(content, str) else json.dumps(content)).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(data), **dict(*headers)}.items():
                    self.send_header(name, str(value))
                with suppress(ConnectionError):  # The client gave up, or was killed.
                    self.end_headers()
                    self.wfile.write(data)

            do_GET = do_POST = do_PATCH = do_PUT = answer

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.base = f"http://127.0.0.1:{self.server.server_port}"
        self.url = self.base + HOOK
        threading.Thread(target=self.server.serve_forever, args=[0.005], daemon=True).start()

    def answer(self, request):
        self.requests.append(request)
        if answer := self.on_request(request) or self.outage:
            return answer
        if self.faults:
            return self.faults.pop(0)
        answer = self.handle(request)
        return self.late_faults.pop(0) if self.late_faults and request.method != "GET" else answer

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    @property
    def text(self):
        return json.dumps(self.accepted, ensure_ascii=False)


def nodes(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from nodes(item)


class Webhook(Service):
    @property
    def route(self):
        return {"webhook": self.url}

    def handle(self, request):
        if len(request.body) > 25_000:
            return 413, "too large"
        self.accepted.append(request.json if request.body else None)
        return 204, ""

    @property
    def types(self):
        return [body["type"] for body in self.accepted]


def block_error(body):
    blocks = body.get("blocks", [])
    if len(json.dumps(blocks, ensure_ascii=False)) > 13_000:
        return "msg_blocks_too_long"
    limits = {"header": 150, "section": 3000}
    valid = all(0 < len(block["text"]["text"]) <= limits[block["type"]] for block in blocks)
    return None if valid and len(blocks) <= 50 and body.get("text") else "invalid_blocks"


class SlackWebhook(Service):
    @property
    def route(self):
        return {"slack": self.url}

    def handle(self, request):
        if error := block_error(request.json):
            return 400, error
        self.accepted.append(request.json)
        return 200, "ok"


class SlackBot(Service):
    def __init__(self):
        super().__init__()
        self.files, self.scopes = [], {"chat", "users", "files"}

    @property
    def route(self):
        return {"slack": {"token": TOKEN, "channel": "#data", "api_url": self.base}}

    def handle(self, request):
        if request.path == "/upload":
            if len(request.body) != self.files[-1]["length"]:
                return 400, "wrong length"
            self.files[-1]["content"] = request.body
            return 200, "OK"
        result = self.call(request.path[1:], request)
        return 200, {"ok": False, "error": result} if isinstance(result, str) else result | {
            "ok": 1
        }

    def call(self, method, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            return "invalid_auth"
        if method.split(".")[0] not in self.scopes:
            return "missing_scope"
        if method == "users.lookupByEmail":
            known = request.query["email"] == "ana@example.com"
            return {"user": {"id": "U0ANA"}} if known else "users_not_found"
        if method == "chat.postMessage":
            body = request.json
            if body["channel"].lstrip("#") not in ("data", "finance"):
                return "channel_not_found"
            if error := block_error(body):
                return error
            self.accepted.append(body | {"ts": f"1700000000.{len(self.accepted) + 1:05}0"})
            return {"channel": "C0DATA", "ts": self.accepted[-1]["ts"]}
        form = dict(parse_qsl(request.body.decode()))
        if method == "files.getUploadURLExternal":
            self.files.append({"name": form["filename"], "length": int(form["length"])})
            return {"upload_url": f"{self.base}/upload", "file_id": "F1"}
        if form["channel_id"] != "C0DATA" or json.loads(form["files"])[0]["id"] != "F1":
            return "invalid_arguments"
        self.files[-1]["thread"] = form["thread_ts"]
        return {}


class Teams(Service):
    @property
    def route(self):
        return {"teams": f"{self.url}?sig={TOKEN}"}

    def handle(self, request):
        if request.query.get("sig") != TOKEN or "Authorization" in request.headers:
            return 401, ""
        card = request.json["attachments"][0]["content"]
        # The flow drops what it cannot post, after it has answered.
        fits = len(request.body) <= 28_000 and len(card["msteams"]["entities"]) <= 20
        if fits and len(self.accepted) < 25:
            self.accepted.append(card)
        return 202, ""


class GoogleChat(Service):
    @property
    def route(self):
        return {"google_chat": f"{self.url}?key=k&token={TOKEN}"}

    def handle(self, request):
        if (request.query.get("key"), request.query.get("token")) != ("k", TOKEN):
            return 401, {"error": {"code": 401, "status": "UNAUTHENTICATED"}}
        if len(request.body) > 32_000:
            return 400, {"error": {"code": 400, "status": "INVALID_ARGUMENT"}}
        body = request.json
        if request.query.get("messageReplyOption") != "REPLY_MESSAGE_FALLBACK_TO_NEW_THREAD":
            body.pop("thread", None)
        self.accepted.append(body)
        return 200, {"name": "spaces/S/messages/M"}


class PagerDuty(Service):
    def __init__(self):
        super().__init__()
        self.open = {}

    @property
    def route(self):
        return {"pagerduty": {"routing_key": ROUTING_KEY, "url": f"{self.base}/v2/enqueue"}}

    def handle(self, request):
        event = request.json
        payload, key = event.get("payload", {}), event["dedup_key"]
        valid = event["event_action"] == "resolve" or (
            0 < len(payload["summary"]) <= 1024
            and payload["source"]
            and payload["severity"] in ("critical", "error", "warning", "info")
        )
        fits = len(request.body) <= 512_000 and len(key) <= 255
        if not (valid and fits and event["routing_key"] == ROUTING_KEY):
            return 400, {"status": "invalid event"}
        self.accepted.append(event)
        if event["event_action"] == "trigger":
            self.open[key] = payload
        else:
            self.open.pop(key, None)
        return 202, {"status": "success", "dedup_key": key}


class ServiceNow(Service):
    def __init__(self):
        super().__init__()
        self.records = {"theirs": {"sys_id": "theirs", "correlation_id": "", "state": "7"}}

    @property
    def route(self):
        return {"servicenow": {"url": self.base, "user": "ana@example.com", "password": TOKEN}}

    @property
    def open(self):
        return [record for record in self.records.values() if record["state"] == "1"]

    def handle(self, request):
        if request.headers["Authorization"] != BASIC:
            return 401, {"error": {"message": "User Not Authenticated"}, "status": "failure"}
        if request.method == "GET":  # An instance that ignores the condition.
            return 200, {"result": list(self.records.values())}
        body = request.json
        if len(body.get("short_description", "")) > 160 or len(body.get("description", "")) > 4000:
            return 400, {"error": {"message": "too long"}, "status": "failure"}
        id = request.path.removeprefix("/api/now/table/incident").strip("/")
        if request.method == "POST":
            id = f"sys{len(self.accepted)}"
            self.records[id] = {"sys_id": id, "state": "1"}
        elif id not in self.records:
            return 404, {"error": {"message": "No Record found"}, "status": "failure"}
        elif "state" in body and (
            body["close_code"] != "Solution provided" or not body["close_notes"]
        ):
            return 403, {"error": {"message": "Failed", "detail": "Data Policy Exception: code"}}
        self.accepted.append(body)
        self.records[id] |= body
        return 201 if request.method == "POST" else 200, {"result": self.records[id]}


class JiraCloud(Service):
    api, search, authorization = "/rest/api/3/", "search/jql", BASIC

    def __init__(self):
        super().__init__()
        self.issues, self.search_lags = {}, False

    @property
    def route(self):
        login = {"user": "ana@example.com"} if self.authorization == BASIC else {}
        return {"jira": {"url": self.base, "project": "DATA", "token": TOKEN, **login}}

    @property
    def open(self):
        return [issue for issue in self.issues.values() if issue["status"] != "done"]

    def is_text(self, value):
        texts = [node["text"] for node in nodes(value) if node.get("type") == "text"]
        return isinstance(value, dict) and all(texts) and len(str(value)) <= 32_767

    def handle(self, request):
        path = request.path.removeprefix(self.api)
        if request.headers["Authorization"] != self.authorization:
            return 401, ""
        if path == self.search:
            label = re.search(r'labels = "(.*?)"', request.query["jql"])[1]
            keys = [key for key, issue in self.issues.items() if label in issue["labels"]]
            return 200, {"issues": [] if self.search_lags else [{"key": key} for key in keys]}
        if path == "issue":
            return self.create(request.json["fields"])
        _, key, action = [*path.split("/"), "", ""][:3]
        if not (issue := self.issues.get(key)):
            return 404, {"errorMessages": ["Issue does not exist"]}
        if action == "comment":
            if not self.is_text(request.json["body"]):
                return 400, {"errors": {"comment": "not valid"}}
            self.accepted.append(request.json)
            return 201, {}
        if action == "transitions":
            if issue["status"] == "done" or request.json["transition"]["id"] != "31":
                return 400, {"errorMessages": ["Transition is not valid"]}
            issue["status"] = "done"
            return 204, ""
        transitions = [
            {"id": id, "name": name, "to": {"statusCategory": {"key": category}}}
            for id, name, category in (("21", "Start", "indeterminate"), ("31", "Finish", "done"))
        ]
        status = {"statusCategory": {"key": issue["status"]}}
        return 200, {"fields": {"status": status}, "transitions": transitions}

    def create(self, fields):
        if fields["project"]["key"] != "DATA":
            return 400, {"errorMessages": [], "errors": {"project": "valid project is required"}}
        summary_fits = len(fields["summary"]) <= 255 and "\n" not in fields["summary"]
        labels_fit = " " not in "".join(fields["labels"])
        if not (summary_fits and labels_fit and self.is_text(fields["description"])):
            return 400, {"errorMessages": [], "errors": {"summary": "not valid"}}
        self.accepted.append(fields)
        self.issues[key := f"DATA-{len(self.accepted)}"] = fields | {"status": "new"}
        return 201, {"key": key}


class JiraDataCenter(JiraCloud):
    api, search, authorization = "/rest/api/2/", "search", f"Bearer {TOKEN}"

    def is_text(self, value):
        return isinstance(value, str) and len(value) <= 32_767


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Smtp:
    """A real SMTP server."""

    def __init__(self, **options):
        from aiosmtpd.controller import Controller

        self.accepted, self.recipients, self.faults = [], [], []
        self.controller = Controller(
            self, "127.0.0.1", free_port(), server_hostname="localhost", **options
        )
        self.controller.start()
        self.settings = {"to": "data@example.com", "from": "tidegauge@example.com"}
        self.settings |= {"host": "127.0.0.1", "port": self.controller.port, "security": "none"}
        self.route = {"email": self.settings}

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.faults:
            return self.faults.pop(0)
        self.recipients.append(envelope.rcpt_tos)
        self.accepted.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    def close(self):
        self.controller.stop()

    @property
    def text(self):
        return "".join(mail.get_body(("html",)).get_content() for mail in self.accepted)


TICKETS = [PagerDuty, ServiceNow, JiraCloud, JiraDataCenter]
CHATS = [SlackWebhook, SlackBot, Teams, GoogleChat, Smtp]
ALL = [Webhook, *CHATS, *TICKETS]
