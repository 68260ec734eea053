"""Open connections to one API server, under credentials that are renewed when they expire."""

import ssl
from collections.abc import Callable
from datetime import datetime, timezone
from threading import Lock
from typing import Any, NamedTuple
from urllib.parse import unquote

import urllib3

from ..auth.credentials import Credentials
from ..deadline import Deadline
from .background import AT_ONCE

if not hasattr(urllib3, "BaseHTTPResponse"):
    # Version 1.26 keeps a server's IP address from Python, which then cannot check its certificate.
    urllib3.util.ssl_.is_ipaddress = lambda hostname: False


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
        # It runs from the last time that a server which had answered could not be reached.
        self.recovery = Deadline(0)

    def session(self, deadline: Deadline) -> Session:
        session = self._session
        expires = session.credentials.expires
        if expires and expires <= datetime.now(timezone.utc):
            return self.renew(session, deadline)
        return session

    def renew(self, expired: Session, deadline: Deadline) -> Session:
        with self._signing_in:
            # Another thread may have been first.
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
        from urllib3.contrib.socks import SOCKSProxyManager  # Needs an optional package.

        return Session(credentials, SOCKSProxyManager(proxy.geturl(), user, password, **options))
    headers = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}" if user else None)
    return Session(
        credentials, urllib3.ProxyManager(proxy.geturl(), proxy_headers=headers, **options)
    )
