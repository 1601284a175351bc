"""Just enough of GCS and Azure for their real clients to read and conditionally write an object."""

import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class Cloud:
    def __init__(self):
        self.objects, self.versions, guard = {}, itertools.count(1), threading.Lock()
        cloud = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = unquote(url.path), dict(parse_qsl(url.query)), self.headers, body
                with guard:
                    status, content, headers = cloud.answer(self.command, *request)
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content * (self.command != "HEAD"))

            do_GET = do_HEAD = do_POST = do_PUT = answer

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()


class Google(Cloud):
    def answer(self, method, path, query, headers, body):
        name = path.partition("/o/")[2]
        if method == "POST":
            if "/b/stores/" not in path:
                return 404, b"", {}
            boundary = b"\r\n--" + headers.get_boundary().encode()
            about, body = (part.partition(b"\r\n\r\n")[2] for part in body.split(boundary)[:2])
            name = json.loads(about)["name"]
        version, content = self.objects.get(name, (0, None))
        if method == "POST":
            if int(query["ifGenerationMatch"]) != version:
                return 412, {"error": {"code": 412, "message": "Precondition Failed"}}, {}
            version, content = self.objects[name] = next(self.versions), body
        if not name:
            return 200, {"kind": "storage#objects"}, {}
        if content is None:
            return 404, b"", {}
        about = {"name": name, "generation": str(version), "size": str(len(content))}
        return 200, content if query.get("alt") == "media" else about, {}


class Azure(Cloud):
    def answer(self, method, path, query, headers, body):
        if query.get("comp") == "list":
            listing = b"<EnumerationResults><Blobs/></EnumerationResults>"
            return 200, listing, {"Content-Type": "application/xml"}
        version, content = self.objects.get(path, (None, None))
        if method == "PUT":
            if headers["If-None-Match"] == "*":
                if version:
                    return 409, b"", {"x-ms-error-code": "BlobAlreadyExists"}
            elif headers["If-Match"] not in (None, version):
                return 412, b"", {"x-ms-error-code": "ConditionNotMet"}
            self.objects[path] = f'"0x{next(self.versions)}"', body
            return 201, b"", {"ETag": self.objects[path][0]}
        if content is None:
            return 404, b"", {"x-ms-error-code": "BlobNotFound"}
        about = {"ETag": version, "x-ms-blob-type": "BlockBlob", "x-ms-meta-is_directory": "false"}
        if "x-ms-range" not in headers:
            return 200, content, about
        if not content:
            return 416, b"", {"x-ms-error-code": "InvalidRange"}
        return 206, content, about | {"Content-Range": f"bytes 0-{len(content) - 1}/{len(content)}"}
