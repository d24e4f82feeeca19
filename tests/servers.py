"""A server on 127.0.0.1 that stands in for S3, for the XML API of Google Cloud Storage, for the Hub and for the web.

It is written from their documentation, keeps its objects in a folder, notes every request, and fails on demand.
"""

import contextlib
import hashlib
import json
import os
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlsplit
from xml.sax.saxutils import escape

COMMIT = "c0" * 20
WHEN = "Thu, 01 Jan 2026 00:00:00 GMT"


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


def error(status, code="Error"):
    return status, {}, f"<Error><Code>{code}</Code></Error>".encode()


def etag(path):
    stat = path.stat()
    return f'"{stat.st_mtime_ns:x}{stat.st_size:x}"'


def xml(name, *parts, **fields):
    return f"<{name}>{''.join(parts)}{''.join(f'<{k}>{escape(str(v))}</{k}>' for k, v in fields.items())}</{name}>"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def answer(self):
        url, own = urlsplit(self.path), self.server
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, unquote(url.path), dict(parse_qsl(url.query, True)), headers, body)
        with own.lock:
            own.requests.append(request._replace(body=b""))
            own.busy += 1
            own.most_busy = max(own.most_busy, own.busy)
        time.sleep(own.delay)
        fault = own.fault(request)
        status, fields, content = fault if isinstance(fault, tuple) else own.respond(request)
        with own.lock:
            own.busy -= 1
            own.bytes += len(content) * (self.command == "GET" and "ETag" in fields)
        self.close_connection = fault in ("break", "drop")
        if fault != "drop":
            self.send_response(status)
            for name, value in (fields | {"Content-Length": len(content)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content[: len(content) // (1 + (fault == "break"))])

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class Server(ThreadingHTTPServer):
    """
    Attributes:
        folder: Each folder in it is a bucket.
        fault: Is given each request, and may return an answer, "break" for half a body, or "drop" for none.
        cdn: Where the Hub redirects downloads to.
    """

    request_queue_size = 1024

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url, self.lock = folder, f"http://127.0.0.1:{self.server_port}", threading.Lock()
        self.delay, self.fault, self.page, self.cdn = 0, lambda request: None, 1000, self.url
        self.parts, self.busy = {}, 0
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def reset(self):
        self.requests, self.bytes, self.most_busy = [], 0, 0

    def close(self):
        self.shutdown()
        self.socket.close()

    def respond(self, request):
        if found := re.fullmatch(r"/(api/)?datasets/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)", request.path):
            return self.hub(request, *found.groups()[1:])
        bucket, _, key = request.path[1:].partition("/")
        if not (self.folder / bucket).is_dir():
            return error(404, "NoSuchBucket")
        if "list-type" in request.query:
            return self.listing(self.folder / bucket, request.query)
        path = self.folder / bucket / key
        return self.content(path, request) if request.method in ("GET", "HEAD") else self.change(path, request)

    def content(self, path, request):
        if not path.is_file():
            return error(404, "NoSuchKey")
        size, fields = path.stat().st_size, {"ETag": etag(path), "Last-Modified": WHEN}
        if "range" not in request.headers:
            return 200, fields, path.read_bytes()
        start, last = map(int, request.headers["range"].removeprefix("bytes=").split("-"))
        if start >= size:
            return error(416, "InvalidRange")
        with path.open("rb") as file:
            content = os.pread(file.fileno(), last + 1 - start, start)
        return 206, fields | {"Content-Range": f"bytes {start}-{start + len(content) - 1}/{size}"}, content

    def listing(self, bucket, query):
        prefix, after = query.get("prefix", ""), query.get("continuation-token") or query.get("start-after", "")
        inside = list((bucket / prefix).iterdir()) if (bucket / prefix).is_dir() else []
        there = (path for path in inside if path.is_file() or any(own.is_file() for own in path.rglob("*")))
        left = sorted(key for path in there if (key := prefix + path.name + "/" * path.is_dir()) > after)
        page = left[: self.page]
        rows = [xml("CommonPrefixes", Prefix=key) for key in page if key.endswith("/")]
        for key in (key for key in page if not key.endswith("/")):
            about = {"ETag": etag(bucket / key), "Size": (bucket / key).stat().st_size}
            rows.append(xml("Contents", Key=key, LastModified="2026-01-01T00:00:00Z", **about))
        more = {"NextContinuationToken": page[-1]} if page != left else {}
        return 200, {}, xml("ListBucketResult", *rows, **more).encode()

    def change(self, path, request):
        query, content = request.query, request.body
        if "uploads" in query:
            return 200, {}, xml("InitiateMultipartUploadResult", UploadId=os.urandom(4).hex()).encode()
        if "partNumber" in query:
            self.parts.setdefault(query["uploadId"], {})[int(query["partNumber"])] = content
            return 200, {"ETag": f'"{query["partNumber"]}"'}, b""
        if "uploadId" in query:
            content = b"".join(part for _, part in sorted(self.parts.pop(query["uploadId"], {}).items()))
        if source := request.headers.get("x-amz-copy-source") or request.headers.get("x-goog-copy-source"):
            content = (self.folder / unquote(source).lstrip("/")).read_bytes()
        with self.lock:
            if request.method == "DELETE":
                if path.is_file() and "uploadId" not in query:
                    path.unlink()
                    while (path := path.parent).parent != self.folder and not any(path.iterdir()):
                        path.rmdir()
                return 204, {}, b""
            path.parent.mkdir(parents=True, exist_ok=True)
            (self.folder / "draft").write_bytes(content)
            (self.folder / "draft").replace(path)
            return 200, {"ETag": etag(path)}, xml("Result", ETag=etag(path)).encode()

    def hub(self, request, name, action, revision, within):
        """A dataset `owner/name` is the folder `name` of the bucket `owner`."""
        path = self.folder / name / within
        if not path.exists() or revision not in (COMMIT, "main", "v1"):
            return 404, {}, b""
        if action == "revision":
            return 200, {}, json.dumps({"sha": COMMIT}).encode()
        if action == "resolve":
            return 302, {"Location": f"{self.cdn}/{quote(f'{name}/{within}')}?Signature=hush"}, b""
        start = int(request.query.get("cursor", 0))
        entries = [
            {
                "type": "directory" if own.is_dir() else "file",
                "path": str(own.relative_to(self.folder / name)),
                "size": own.stat().st_size,
                "oid": hashlib.sha1(etag(own).encode()).hexdigest(),
            }
            for own in sorted(path.iterdir())
        ]
        link = f'<{self.url}{quote(request.path)}?cursor={start + self.page}>; rel="next"'
        fields = {"Link": link} if start + self.page < len(entries) else {}
        return 200, fields, json.dumps(entries[start : start + self.page]).encode()
