"""Serve a real server's pages again on loopback, as many times over as a larger cluster would."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from google.protobuf.any_pb2 import Any as TwoFields
from google.protobuf.wrappers_pb2 import BytesValue as OneField

from contents.workloads.protobuf import MAGIC, PROTOBUF

from .apiserver import ApiServer

# As a real token does, which is JSON in base64.
TOKEN_START = "eyJ"


class Page(NamedTuple):
    # Both hold the items alone.
    json: bytes
    # Nothing for a server that has only JSON.
    protobuf: bytes = b""


def record(server: ApiServer) -> list[Page]:
    pages: list[Page] = []
    token = None
    while token or not pages:
        query = {"limit": 500, "continue": token}
        page = server.get("/api/v1/pods", "application/json", **query).json()
        envelope = server.get("/api/v1/pods", PROTOBUF, **query).content.removeprefix(MAGIC)
        items = json.dumps(page["items"], separators=(",", ":")).encode()
        # Field 1 is the metadata, with a token that is of no use in a replay.
        listed = OneField.FromString(TwoFields.FromString(envelope).value)
        listed.ClearField("value")
        pages.append(Page(items, listed.SerializeToString()))
        token = page["metadata"].get("continue")
    return pages


def as_one_workload(page: Page) -> Page:
    items = re.sub(rb'"namespace":"[^"]*"', b'"namespace":"one"', page.json)
    items = re.sub(rb'"pod-template-hash":"[^"]*"', b'"pod-template-hash":"h"', items)
    return Page(re.sub(rb'"ReplicaSet","name":"[^"]*"', b'"ReplicaSet","name":"one-h"', items))


@contextmanager
def replaying(pages: list[Page], times: int) -> Iterator[str]:
    class Replay(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if "resourceVersion=0" in self.path:
                return self.send_all()
            asked = parse_qs(urlsplit(self.path).query).get("continue", ["0"])[0]
            number = int(asked.removeprefix(TOKEN_START))
            lap, position = divmod(number, len(pages))
            token = f"{TOKEN_START}{number + 1}" if number + 1 < len(pages) * times else ""
            body = _body(pages[position], token.encode(), PROTOBUF in self.headers["Accept"])
            # Each lap renames the pods and their owners, so that none is listed twice.
            body = body.replace(b"svc-", b"s%02d-" % lap)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return None

        def send_all(self) -> None:
            """In one body, as from the server's cache."""
            size = sum(len(page.protobuf) for page in pages) * times
            length = bytes(size >> shift & 0x7F | 0x80 for shift in range(0, 28, 7)) + bytes(
                [size >> 28]
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(MAGIC + _field(1, _field(2, b"PodList")) + b"\x12" + length)
            for lap in range(times):
                for page in pages:
                    self.wfile.write(page.protobuf.replace(b"svc-", b"s%02d-" % lap))

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Replay) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _body(page: Page, token: bytes, wants_protobuf: bool) -> bytes:
    if not (wants_protobuf and page.protobuf):
        start = b'{"kind":"PodList","apiVersion":"v1","metadata":{"continue":"%s"}' % token
        return b'%s,"items":%s}' % (start, page.json)
    # The field metadata (1), with resourceVersion (2) and continue (3).
    listed = _field(1, _field(2, b"1") + _field(3, token)) + page.protobuf
    kind = TwoFields(value=b"PodList").SerializeToString().decode()
    return MAGIC + TwoFields(type_url=kind, value=listed).SerializeToString()


def _field(number: int, short_content: bytes) -> bytes:
    return bytes([number << 3 | 2, len(short_content)]) + short_content
