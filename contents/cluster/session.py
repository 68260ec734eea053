"""One HTTP request to an API server, under one login."""

import logging
import ssl
from typing import Any, NamedTuple

import requests
import urllib3
from requests.adapters import HTTPAdapter

from .. import __version__
from . import refusal
from .deadline import AT_ONCE, Deadline
from .limit import CHUNK, read_limited
from .login import Login

log = logging.getLogger(__name__)

USER_AGENT = f"kubernetes-workloads/{__version__}"
CONNECT_SECONDS = 10
# The API server itself gives up on a list after 60 seconds.
READ_SECONDS = 70


class Listing(NamedTuple):
    path: str
    kinds: tuple[str, ...]
    permission: str
    query: dict[str, str]
    accept: str = "application/json"


class Session(requests.Session):
    def __init__(self, login: Login) -> None:
        super().__init__()
        self.login = login
        # Otherwise .netrc would replace the token, and REQUESTS_CA_BUNDLE the cluster's CA.
        self.trust_env = False
        self.proxies = {"all": proxy} if (proxy := login.proxy) else {}
        self.headers.update({"User-Agent": USER_AGENT, **login.headers})
        self.mount("https://", _TlsAdapter(login))
        self.verify = login.tls.verify_mode != ssl.CERT_NONE
        if not self.verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Follow no redirect. With allow_redirects off, requests still reads one's whole body."""

    def fetch(self, listing: Listing, query: dict[str, str], deadline: Deadline) -> bytes:
        if not deadline.remaining():
            raise deadline.passed(self.login.server)
        try:
            with self.get(
                self.login.server + listing.path,
                params={key: value for key, value in query.items() if value},
                headers={"Accept": listing.accept},
                timeout=(CONNECT_SECONDS, READ_SECONDS),
                stream=True,
            ) as reply:
                log.debug("GET %s: %d", reply.url, reply.status_code)
                length = reply.headers.get("Content-Length", "")
                body = read_limited(
                    reply.iter_content(CHUNK),
                    int(length) if length.isdecimal() else 0,
                    f"The reply of {self.login.server}",
                )
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise refusal.of_network(self.login, error) from None
        if reply.status_code != 200:
            raise refusal.of_reply(
                self.login, reply.status_code, reply.headers, body, listing.permission
            )
        return body


class _TlsAdapter(HTTPAdapter):
    """Make requests use the login's TLS context as it is."""

    def __init__(self, login: Login) -> None:
        self._tls: dict[str, Any] = {"ssl_context": login.tls, "server_hostname": login.server_name}
        super().__init__(pool_maxsize=AT_ONCE)

    def init_poolmanager(self, *args: Any, **options: Any) -> None:
        super().init_poolmanager(*args, **options | self._tls)

    def proxy_manager_for(self, proxy: str, **options: Any) -> Any:
        return super().proxy_manager_for(proxy, **options | self._tls)

    def cert_verify(self, *args: Any, **options: Any) -> None:
        """Add no public CAs: they could vouch for a server that the cluster's own CA does not."""
