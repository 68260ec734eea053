"""One request function, and the verbs on top of it. Only reads are repeated here."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any, NamedTuple
from urllib.parse import urlencode

import urllib3
from urllib3._collections import HTTPHeaderDict  # Version 1.26 has it only there.

from .. import __version__
from ..auth.credentials import Credentials
from ..deadline import Deadline
from ..schema import Json
from ..text import excerpt
from .connection import Connection, Session
from .errors import (
    CutOff,
    Forbidden,
    Restarting,
    Unauthorized,
    UnexpectedReply,
    network_error,
    status_error,
)
from .limit import CHUNK, read_limited, within_parser_limits
from .resource import Resource
from .retry import retry

log = logging.getLogger(__name__)

Query = Mapping[str, str]

USER_AGENT = f"kubernetes-workloads/{__version__}"
JSON = "application/json"
METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
CONNECT_SECONDS = 10
# The API server itself gives up on a list after 60 seconds.
READ_SECONDS = 70
RECOVERY_SECONDS = 10


class Reply(NamedTuple):
    """A reply whose body has yet to arrive."""

    credentials: Credentials
    response: urllib3.HTTPResponse

    def chunks(self) -> Iterator[bytes]:
        try:
            yield from self.response.stream(CHUNK, decode_content=True)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise network_error(self.credentials, error) from None

    def read(self, on_first_chunk: Callable[[bytes], object] = lambda _: None) -> bytes:
        def chunks() -> Iterator[bytes]:
            for position, chunk in enumerate(self.chunks()):
                if not position:
                    on_first_chunk(chunk)
                yield chunk

        with closing(self):
            size = self.response.length_remaining or 0
            return read_limited(chunks(), size, f"The reply of {self.credentials.server}")

    def close(self) -> None:
        # A body that was read to its end has already returned its connection to the pool.
        self.response.close()
        self.response.release_conn()


class Api(NamedTuple):
    connection: Connection
    deadline: Deadline

    @property
    def server(self) -> str:
        return self.connection.server

    @property
    def credentials(self) -> Credentials:
        return self.connection.session(self.deadline).credentials

    def within(self, seconds: float) -> "Api":
        return Api(self.connection, Deadline(seconds))

    def request(
        self,
        verb: str,
        resource: Resource,
        query: Query | None = None,
        body: Json | None = None,
        accept: str = JSON,
    ) -> Reply:
        """Send one request. The verb is RBAC's, such as list or update."""
        given = urlencode({key: value for key, value in (query or {}).items() if value})
        url = f"{self.server}{resource.path}?{given}".removesuffix("?")
        method, data = METHODS.get(verb, "GET"), None if body is None else json.dumps(body)
        headers = {"User-Agent": USER_AGENT, "Accept": accept}
        if data:
            headers["Content-Type"] = "application/merge-patch+json" if verb == "patch" else JSON

        def send(session: Session) -> Reply:
            credentials = session.credentials
            if not (remaining := self.deadline.remaining()):
                raise self.deadline.passed(self.server)
            # http.client writes a header as Latin-1, and the server reads it as UTF-8.
            added = [(key, value.encode().decode("latin-1")) for key, value in credentials.headers]
            if verb == "list" and credentials.compresses:
                added.append(("Accept-Encoding", "gzip"))
            # A second late, so that whoever waits for this request reports the deadline.
            limits = (min(limit, remaining + 1) for limit in (CONNECT_SECONDS, READ_SECONDS))
            try:
                response: Any = session.pool.urlopen(
                    method,
                    url,
                    body=data,
                    headers=HTTPHeaderDict([*headers.items(), *added]),
                    timeout=urllib3.Timeout(None, *limits),
                    retries=False,
                    redirect=False,
                    preload_content=False,
                    enforce_content_length=True,
                )
            except (OSError, urllib3.exceptions.HTTPError) as error:
                if self.connection.has_answered:
                    self.connection.recovery = Deadline(RECOVERY_SECONDS)
                raise network_error(credentials, error) from None
            kind = response.headers.get("Content-Type", "")
            log.debug("%s %s: %d %s", method, url, response.status, excerpt(kind))
            reply = Reply(credentials, response)
            if 200 <= response.status < 300:
                self.connection.has_answered = True
                return reply
            answer = response.status, response.headers, reply.read()
            refusal = status_error(credentials, verb, resource, *answer)
            if isinstance(refusal, Forbidden) and self.connection.recovery.remaining():
                raise Restarting(self.server, verb, resource, refusal.status, refusal.said)
            raise refusal

        session = self.connection.session(self.deadline)
        with suppress(Unauthorized):
            return send(session)
        return send(self.connection.renew(session, self.deadline))

    def get(self, resource: Resource) -> Json:
        return retry(lambda: self._object("get", resource), self.deadline)

    def create(self, collection: Resource, body: Json) -> Json:
        return self._object("create", collection, body)

    def update(self, resource: Resource, body: Json) -> Json:
        return self._object("update", resource, body)

    def patch(self, resource: Resource, body: Json) -> Json:
        return self._object("patch", resource, body)

    def delete(self, resource: Resource) -> None:
        self.request("delete", resource).read()

    def stream(self, verb: str, resource: Resource, query: Query) -> Iterator[bytes]:
        with closing(self.request(verb, resource, query, accept=f"{JSON}, */*")) as reply:
            yield from reply.chunks()

    def watch(self, collection: Resource, query: Query, seconds: int) -> Iterator[Json]:
        """Each event, until the server ends the watch or can no longer serve it."""
        watching = {**query, "watch": "true", "timeoutSeconds": str(seconds)}
        unfinished = b""
        for chunk in self.stream("watch", collection, watching):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":
                    return
                yield event

    def _object(self, verb: str, resource: Resource, body: Json | None = None) -> Json:
        reply = self.request(verb, resource, body=body)
        return parse_object(reply.read(), (resource.kind,), self.server)


def parse_object(body: bytes, kinds: tuple[str, ...], server: str) -> Json:
    try:
        with within_parser_limits(f"The reply of {server}"):
            found = json.loads(body)
    except ValueError:
        # Without a length or chunks, a cut connection looks like the end of the body.
        if body.lstrip()[:1] in (b"", b"{"):
            raise cut_off(server) from None
        found = None
    if isinstance(found, dict) and found.get("kind") in kinds:
        return found
    raise unexpected(server, kinds[0])


def cut_off(server: str) -> CutOff:
    return CutOff(f"{server} keeps cutting off its reply")


def unexpected(server: str, kind: str) -> UnexpectedReply:
    return UnexpectedReply(
        f"{server} answered with something other than a {kind}, such as a login page"
    )
