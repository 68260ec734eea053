"""Serve a real server's pages again on loopback, as many times over as a larger cluster would."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

from .apiserver import ApiServer


def record(server: ApiServer) -> list[bytes]:
    """The items of each page, as JSON."""
    pages: list[bytes] = []
    token = None
    while token or not pages:
        page = server.get("/api/v1/pods", limit=500, **{"continue": token}).json()
        pages.append(json.dumps(page["items"], separators=(",", ":")).encode())
        token = page["metadata"].get("continue")
    return pages


def as_one_workload(page: bytes) -> bytes:
    page = re.sub(rb'"namespace":"[^"]*"', b'"namespace":"one"', page)
    page = re.sub(rb'"pod-template-hash":"[^"]*"', b'"pod-template-hash":"h"', page)
    return re.sub(rb'"ReplicaSet","name":"[^"]*"', b'"ReplicaSet","name":"one-h"', page)


@contextmanager
def replaying(pages: list[bytes], times: int) -> Iterator[str]:
    class Replay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            number = int(parse_qs(urlsplit(self.path).query).get("continue", ["0"])[0])
            lap, position = divmod(number, len(pages))
            # Each lap renames the pods and their owners, so that none is listed twice.
            items = pages[position].replace(b'"svc-', b'"svc%d-' % lap)
            token = b"%d" % (number + 1) if number + 1 < len(pages) * times else b""
            body = b'{"kind":"PodList","metadata":{"continue":"%s"},"items":%s}' % (token, items)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Replay) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
