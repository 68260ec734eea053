"""One exec or attach connection to one container, as WebSocket frames."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import SplitResult, unquote, urlencode

import websocket

from ..auth.credentials import Credentials
from ..errors import NothingRan, log
from ..kube.client import CONNECT_SECONDS, USER_AGENT
from ..kube.errors import Resource, Transient, network_error, status_error
from ..kube.logs import Sink
from ..text import excerpt

STDIN, STDOUT, STDERR, STATUS = range(4)
# Version 5 of the protocol only adds a way to close stdin, which we never use. So both versions
# behave alike.
PROTOCOLS = ["v5.channel.k8s.io", "v4.channel.k8s.io"]
# These characters are not escaped in the URL. Our scripts are full of them, and many proxies refuse
# a URL of more than 8 kB.
SAFE_IN_A_QUERY = "$/:=!*'(),?@"
TICK_SECONDS = 0.25
# Many load balancers drop a connection that is idle for 60 seconds, so we ping much sooner.
PING_SECONDS = 10
SILENCE_SECONDS = 60


class CannotEnter(Transient):
    pass


class ConnectionLost(Exception):
    pass


class ExitStatus(NamedTuple):
    """How the container runtime says that a program ended. It has no code if it never ran."""

    code: int | None
    message: str


class Channel:
    def __init__(
        self, credentials: Credentials, endpoint: Resource, query: Mapping[str, object]
    ) -> None:
        # What our script in the container printed on stdout before it said that it was ready.
        self.greeting = b""
        server = credentials.server.replace("http", "ws", 1)
        headers = [("User-Agent", USER_AGENT), *credentials.headers]
        try:
            self._socket = websocket.create_connection(
                f"{server}{endpoint.path}?{urlencode(query, doseq=True, safe=SAFE_IN_A_QUERY)}",
                timeout=CONNECT_SECONDS,
                header=[f"{name}: {value}" for name, value in headers],
                subprotocols=PROTOCOLS,
                sslopt={"context": credentials.tls, "server_hostname": credentials.server_name},
                redirect_limit=0,
                **_proxy_options(credentials.proxy),
            )
        except websocket.WebSocketBadStatusException as refusal:
            # Older versions of websocket-client do not keep the reply's body.
            body = getattr(refusal, "resp_body", None) or b""
            reply = refusal.status_code, refusal.resp_headers or {}, body
            error = status_error(credentials, "get", endpoint, *reply)
            # The pod or its container went away after it was listed, or the kubelet lags behind.
            # Either way, another try may work.
            if refusal.status_code in (400, 404, 500):
                said = error.said or error.answer
                raise CannotEnter(f"Cannot enter the pod {endpoint.name}: {said}") from None
            raise error from None
        except (OSError, websocket.WebSocketException) as error:
            raise network_error(credentials, error) from None
        # Older versions of websocket-client report a redirect as a successful connection.
        if (status := self._socket.getstatus()) and status != HTTPStatus.SWITCHING_PROTOCOLS:
            self.close()
            raise status_error(credentials, "get", endpoint, status, {}, b"")
        log.debug("Connected to %s with %s.", endpoint.name, self._socket.getsubprotocol())

    def send(self, data: bytes) -> None:
        self._send(bytes([STDIN]) + data, websocket.ABNF.OPCODE_BINARY)

    def read(
        self,
        stdout: Sink,
        stderr: Sink,
        until: Callable[[], bool] = lambda: False,
        silence: float | None = None,
    ) -> ExitStatus | None:
        """Pass on the output and return the exit status. If until() is true first, return None."""
        # Silence is counted in ticks of waiting and not by the clock. Otherwise the time spent
        # writing to a slow reader would count as the server's silence.
        silent_ticks = 0
        while not until():
            if (frame := self._next_frame()) is None:
                silent_ticks += 1
                self._keep_alive(silent_ticks, silence or SILENCE_SECONDS)
                continue
            silent_ticks = 0
            if len(frame) <= 1:
                continue
            stream, data = frame[0], frame[1:]
            if stream == STATUS:
                return _exit_status(data)
            if stream == STDOUT:
                stdout(data)
            elif stream == STDERR:
                stderr(data)
        return None

    def close(self) -> None:
        self._socket.shutdown()

    def _next_frame(self) -> bytes | None:
        """The next frame's data.

        It is empty for a control frame, and None if no frame came in time.
        """
        try:
            self._socket.settimeout(TICK_SECONDS)
            opcode, data = self._socket.recv_data(control_frame=True)
        except websocket.WebSocketTimeoutException:
            return None
        except (OSError, websocket.WebSocketException):
            raise ConnectionLost("the connection was cut") from None
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise ConnectionLost("the server closed the connection")
        return bytes(data) if opcode == websocket.ABNF.OPCODE_BINARY else b""

    def _keep_alive(self, silent_ticks: int, silence: float) -> None:
        if silent_ticks * TICK_SECONDS >= silence:
            raise ConnectionLost(f"the connection was silent for {silence:g} seconds")
        if silent_ticks % round(PING_SECONDS / TICK_SECONDS) == 0:
            # The ping shows us that the connection works. The empty message resets the API server's
            # idle timer, which a ping does not.
            self._send(b"", websocket.ABNF.OPCODE_BINARY)
            self._send(b"", websocket.ABNF.OPCODE_PING)

    def _send(self, payload: bytes, opcode: int) -> None:
        try:
            self._socket.settimeout(SILENCE_SECONDS)
            self._socket.send(payload, opcode)
        except (OSError, websocket.WebSocketException):
            raise ConnectionLost("the connection was cut") from None


def _exit_status(frame: bytes) -> ExitStatus:
    message = "the server gave no exit code"
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        status = json.loads(frame)
        if status["status"] == "Success":
            return ExitStatus(0, "")
        message = excerpt(status.get("message", message))
        for cause in status["details"]["causes"]:
            # An exit code is taken modulo 256, so a code such as 256 would pass for success.
            if cause.get("reason") == "ExitCode" and 0 < int(cause["message"]) < 256:
                return ExitStatus(int(cause["message"]), message)
    return ExitStatus(None, message)


def _proxy_options(proxy: SplitResult | None) -> dict[str, Any]:
    # Unless it is given both a proxy and a list of exceptions, websocket-client reads them from the
    # environment. So it gets made-up values that change nothing.
    if not proxy:
        return {"http_proxy_host": "unused.invalid", "http_no_proxy": ["*"]}
    if proxy.scheme == "https":
        raise NothingRan("Steps cannot go through an https:// proxy. Use an http:// one.")
    return {
        "proxy_type": proxy.scheme,
        "http_proxy_host": proxy.hostname,
        "http_proxy_port": proxy.port or (80 if proxy.scheme == "http" else 1080),
        "http_proxy_auth": (unquote(proxy.username or ""), unquote(proxy.password or "")),
        "http_no_proxy": [".invalid"],
    }
