"""A connection to one API server: one request function, and the verbs on top of it.

A write is sent again only after a 401, which shows that it had no effect.
"""

import json
import ssl
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import datetime, timezone
from functools import partial
from threading import Lock
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote, urlencode

import urllib3

# urllib3 1.26 has this class only in a private module.
from urllib3._collections import HTTPHeaderDict

from .. import __version__
from ..auth.credentials import Credentials
from ..auth.listed_by import SignInMethod
from ..auth.sign_in import check_versions, sign_in, token_in
from ..deadline import AT_ONCE, Deadline, gather
from ..errors import log
from ..settings.source import ClusterSettings
from ..text import Json, excerpt
from . import errors
from .errors import Resource

Value = TypeVar("Value")

if not hasattr(urllib3, "BaseHTTPResponse"):
    # urllib3 1.26 does not tell Python's ssl module the server's name if that is an IP address, and
    # the certificate then cannot be checked. This makes it treat an address like any other name.
    urllib3.util.ssl_.is_ipaddress = lambda hostname: False

Query = Mapping[str, str]
USER_AGENT = f"kubernetes-workloads/{__version__}"
JSON = "application/json"
METHODS = {"create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
CONNECT_SECONDS = 10
# How long a reply may take. It is a little more than the 60 seconds after which the API server
# itself gives up on a list.
READ_SECONDS = 70
RECOVERY_SECONDS = 10
# The seconds between tries. In all, they are long enough to ride out a restart of one API server,
# and short enough to report a dead cluster soon.
PAUSES = (0.25, 0.5, 1, 2, 4)
# The largest reply that is read. Kubernetes' own limit of 150,000 pods takes about 1 GiB.
MAX_BYTES = 2 * 1024**3
CHUNK = 64 * 1024


class Session(NamedTuple):
    credentials: Credentials
    pool: urllib3.PoolManager


class Connection:
    def __init__(self, sign_in: Callable[[Deadline], Credentials], deadline: Deadline) -> None:
        self._sign_in = sign_in
        self._signing_in = Lock()
        self._session = _open(sign_in(deadline))
        self.server = self._session.credentials.server
        self.has_answered = False
        # Until this deadline, a Forbidden may only mean that the server has just restarted. It is
        # set whenever the connection is lost.
        self.recovery = Deadline(0)

    def session(self, deadline: Deadline) -> Session:
        session = self._session
        expires = session.credentials.expires
        if expires and expires <= datetime.now(timezone.utc):
            return self.renew(session, deadline)
        return session

    def renew(self, expired: Session, deadline: Deadline) -> Session:
        with self._signing_in:
            # Another thread may already have signed in again.
            if self._session is expired:
                self._session = _open(self._sign_in(deadline))
            return self._session


def _open(credentials: Credentials) -> Session:
    options: dict[str, Any] = {"maxsize": AT_ONCE}
    if credentials.server.startswith("https:"):
        options |= {
            "ssl_context": credentials.tls,
            "cert_reqs": credentials.tls.verify_mode,
            "server_hostname": credentials.server_name,
        }
    if credentials.tls.verify_mode == ssl.CERT_NONE:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    if not (proxy := credentials.proxy):
        return Session(credentials, urllib3.PoolManager(**options))
    user, password = (unquote(part or "") for part in (proxy.username, proxy.password))
    if proxy.scheme.startswith("socks"):
        # This import needs PySocks, which is optional.
        from urllib3.contrib.socks import SOCKSProxyManager

        return Session(credentials, SOCKSProxyManager(proxy.geturl(), user, password, **options))
    headers = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}" if user else None)
    pool = urllib3.ProxyManager(proxy.geturl(), proxy_headers=headers, **options)
    return Session(credentials, pool)


class Reply(NamedTuple):
    """A reply whose body has yet to arrive."""

    credentials: Credentials
    response: urllib3.HTTPResponse

    def chunks(self) -> Iterator[bytes]:
        try:
            yield from self.response.stream(CHUNK, decode_content=True)
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise errors.network_error(self.credentials, error) from None

    def read(self) -> bytes:
        with closing(self), within_parser_limits(f"The reply of {self.credentials.server}"):
            return b"".join(self.limited_chunks())

    def limited_chunks(self) -> Iterator[bytes]:
        size = self.response.length_remaining or 0
        return limited(self.chunks(), size, f"The reply of {self.credentials.server}")

    def close(self) -> None:
        # If the body was read to its end, the connection is already back in the pool, and this does
        # not close it.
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
                raise self.deadline.timed_out(self.server)
            # http.client encodes a header as Latin-1, but the server reads it as UTF-8. This round
            # trip makes http.client send the UTF-8 bytes.
            added = [(key, value.encode().decode("latin-1")) for key, value in credentials.headers]
            if verb == "list" and credentials.compresses:
                added.append(("Accept-Encoding", "gzip"))
            # The socket's timeout is a second longer than the deadline. So the deadline comes
            # first, and the message can name the setting.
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
                raise errors.network_error(credentials, error) from None
            kind = response.headers.get("Content-Type", "")
            log.debug("%s %s: %d %s", method, url, response.status, excerpt(kind))
            reply = Reply(credentials, response)
            if 200 <= response.status < 300:
                self.connection.has_answered = True
                return reply
            answer = response.status, response.headers, reply.read()
            refusal = errors.status_error(credentials, verb, resource, *answer)
            if isinstance(refusal, errors.Forbidden) and self.connection.recovery.remaining():
                raise errors.Restarting(self.server, verb, resource, refusal.status, refusal.said)
            raise refusal

        session = self.connection.session(self.deadline)
        with suppress(errors.Unauthorized):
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
        # If a reply has no Content-Length and no chunks, a cut connection looks like the end of its
        # body. So JSON that stops short is taken for a cut connection.
        if not body.strip() or body.lstrip().startswith(b"{"):
            raise errors.CutOff(server) from None
        found = None
    if isinstance(found, dict) and found.get("kind") in kinds:
        return found
    raise errors.UnexpectedReply.instead_of(kinds[0], server)


def connect(method: SignInMethod, token: str, deadline: Deadline) -> Api:
    check_versions()
    return Api(Connection(partial(sign_in, method, token), deadline), deadline)


def in_each_cluster(
    settings: ClusterSettings,
    methods: Mapping[str, SignInMethod],
    read: Callable[[str, Api], Value],
) -> list[Value]:
    """Read all clusters at once, within one timeout. If one fails, the message names it."""
    deadline = Deadline(settings.timeout)

    def of_cluster(name: str) -> Value:
        try:
            return read(name, connect(methods[name], token_in(settings), deadline))
        except errors.EXPECTED as error:
            if not settings.contexts:
                raise
            raise type(failure := errors.advise(error))(f"Cluster {name}: {failure}") from error

    return gather({f"the cluster {name}": partial(of_cluster, name) for name in methods}, deadline)


def retry(action: Callable[[], Value], deadline: Deadline) -> Value:
    pauses = iter(PAUSES)
    while True:
        try:
            return action()
        except errors.Transient as failure:
            pause = max(next(pauses, float("inf")), failure.retry_after)
            if pause >= deadline.remaining():
                raise errors.KeptFailing(str(failure)) from failure
            log.debug("%s. Trying again in %g s.", failure, pause)
        time.sleep(pause)


def limited(chunks: Iterable[bytes], announced_size: int, origin: str) -> Iterator[bytes]:
    too_large = errors.TooLarge(f"{origin} is larger than the limit of {MAX_BYTES / 1024**3:g} GiB")
    if announced_size > MAX_BYTES:
        raise too_large
    size = 0
    for chunk in chunks:
        if (size := size + len(chunk)) > MAX_BYTES:
            raise too_large
        yield chunk


@contextmanager
def within_parser_limits(origin: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise errors.TooLarge(f"{origin} is nested too deeply") from None
    except MemoryError:
        raise errors.TooLarge(f"{origin} does not fit in memory") from None
