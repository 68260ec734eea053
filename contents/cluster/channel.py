"""One exec connection to one container, as WebSocket frames."""

import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlencode, urlsplit

import websocket

from ..errors import NothingRan
from ..text import excerpt
from ..workload import Replica
from . import refusal
from .deadline import Transient
from .login import Login
from .session import CONNECT_SECONDS, USER_AGENT

log = logging.getLogger(__name__)

STDIN, STDOUT, STDERR, STATUS, IDLE = 0, 1, 2, 3, -1
# Nothing here needs to close stdin, which only v5 can, so both behave alike.
PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"]
TICK_SECONDS = 0.25
# Well inside the 60 seconds after which many load balancers drop an idle connection.
PING_SECONDS = 10
SILENCE_SECONDS = 60


class ConnectionLost(Exception):
    pass


class Ending(NamedTuple):
    """The runtime's last word. There is no code if it could not run the program."""

    code: int | None
    message: str


class Channel:
    def __init__(self, login: Login, replica: Replica, program: list[str]) -> None:
        namespace, pod = (quote(n, safe="") for n in (replica.pod.namespace, replica.pod.name))
        query = urlencode(
            {"container": replica.container.name, "command": program}
            | dict.fromkeys(("stdin", "stdout", "stderr"), "true"),
            doseq=True,
        )
        server = login.server.replace("http", "ws", 1)
        try:
            self._socket = websocket.create_connection(
                f"{server}/api/v1/namespaces/{namespace}/pods/{pod}/exec?{query}",
                timeout=CONNECT_SECONDS,
                header={"User-Agent": USER_AGENT, **login.headers},
                subprotocols=PROTOCOLS,
                sslopt={"context": login.tls, "server_hostname": login.server_name},
                redirect_limit=0,
                **_proxy_options(login.proxy),
            )
        except websocket.WebSocketBadStatusException as error:
            raise _refusal(login, replica, error) from None
        except (OSError, websocket.WebSocketException) as error:
            raise refusal.of_network(login, error) from None
        log.debug("Connected to %s with %s.", replica.pod.name, self._socket.getsubprotocol())

    def send(self, data: bytes) -> None:
        self._send(bytes([STDIN]) + data, websocket.ABNF.OPCODE_BINARY)

    def frames(self) -> Iterator[tuple[int, bytes]]:
        """Each frame with its stream, and IDLE at every tick without one. It ends by raising."""
        # Counted in ticks, since time spent on a slow reader is no silence of the server's.
        silent_ticks = 0
        while silent_ticks * TICK_SECONDS < SILENCE_SECONDS:
            try:
                self._socket.settimeout(TICK_SECONDS)
                opcode, data = self._socket.recv_data(control_frame=True)
            except websocket.WebSocketTimeoutException:
                silent_ticks += 1
                if silent_ticks % round(PING_SECONDS / TICK_SECONDS) == 0:
                    # A ping proves the line. Only a message resets the server's own idle limit.
                    self._send(b"", websocket.ABNF.OPCODE_BINARY)
                    self._send(b"", websocket.ABNF.OPCODE_PING)
                yield IDLE, b""
                continue
            except (OSError, websocket.WebSocketException):
                raise ConnectionLost("the connection was cut") from None
            silent_ticks = 0
            if opcode == websocket.ABNF.OPCODE_CLOSE:
                raise ConnectionLost("the server closed the connection")
            if opcode == websocket.ABNF.OPCODE_BINARY and len(data) > 1:
                yield data[0], data[1:]
        raise ConnectionLost(f"the connection was silent for {SILENCE_SECONDS:g} seconds")

    def close(self) -> None:
        self._socket.shutdown()

    def _send(self, payload: bytes, opcode: int) -> None:
        try:
            self._socket.settimeout(SILENCE_SECONDS)
            self._socket.send(payload, opcode)
        except (OSError, websocket.WebSocketException):
            raise ConnectionLost("the connection was cut") from None


def read_ending(frame: bytes) -> Ending:
    message = "the server gave no exit code"
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        status = json.loads(frame)
        if status["status"] == "Success":
            return Ending(0, "")
        message = excerpt(status.get("message", message))
        for cause in status["details"]["causes"]:
            # Modulo 256, a larger code could pass for success.
            if cause.get("reason") == "ExitCode" and 0 < int(cause["message"]) < 256:
                return Ending(int(cause["message"]), message)
    return Ending(None, message)


def _refusal(
    login: Login, replica: Replica, error: websocket.WebSocketBadStatusException
) -> Exception:
    body = error.resp_body or b""
    # The pod or its container went away after it was listed, or the kubelet has yet to see it.
    if error.status_code in (400, 404, 500):
        said = excerpt(login.redact(refusal.message_in(body))) or f"HTTP {error.status_code}"
        return Transient(f"Cannot enter the pod {replica.pod.name}: {said}.")
    permission = f'"get" and "create" on "pods/exec" in the namespace {replica.pod.namespace}'
    return refusal.of_reply(login, error.status_code, error.resp_headers or {}, body, permission)


def _proxy_options(proxy: str | None) -> dict[str, Any]:
    # Given no list of exceptions, websocket-client would decide again from the environment.
    if not proxy:
        return {"http_no_proxy": ["*"]}
    url = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
    if url.scheme == "https":
        raise NothingRan("Steps cannot go through an https:// proxy. Use an http:// one.")
    return {
        "proxy_type": url.scheme,
        "http_proxy_host": url.hostname,
        "http_proxy_port": url.port or 80,
        "http_proxy_auth": (unquote(url.username or ""), unquote(url.password or "")),
        "http_no_proxy": [".invalid"],
    }
