"""What is needed to connect to one API server, both for plain requests and for exec."""

import os
import re
import ssl
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from urllib.parse import SplitResult, urlsplit

from ..errors import BadCredentials, MissingPackage

_THIS_MACHINE = re.compile(r"localhost|127(\.\d+){3}|::1")


@dataclass(frozen=True, repr=False)
class Credentials:
    server: str
    tls: ssl.SSLContext
    authorization: str = ""
    server_name: str | None = None
    proxy_url: str | None = None
    expires: datetime | None = None
    impersonation: tuple[tuple[str, str], ...] = ()
    compresses: bool = True

    def __post_init__(self) -> None:
        # The HTTP library would refuse such a token too, but would print it in its message.
        if not re.fullmatch(r"(\w+ [!-~]+)?", self.authorization):
            raise BadCredentials(
                "The token has a space, a line break or a non-ASCII character in it. Copy it again."
            )

    @property
    def headers(self) -> list[tuple[str, str]]:
        may_sign_in = self.authorization and not self.is_exposed
        own = [("Authorization", self.authorization)] if may_sign_in else []
        return [*own, *self.impersonation]

    @property
    def is_exposed(self) -> bool:
        return is_exposed(self.server, self.proxy_url)

    @property
    def proxy(self) -> SplitResult | None:
        if not (proxy := self.proxy_url or ambient_proxy(self.server)):
            return None
        # urllib3 and websocket-client each need their own package for SOCKS, so both must be there.
        if proxy.startswith("socks") and not all(map(find_spec, ["socks", "python_socks"])):
            raise MissingPackage("A SOCKS proxy needs: pip install PySocks python-socks")
        # kubectl lets a SOCKS proxy resolve host names. Our libraries call that mode socks5h.
        proxy = re.sub("^socks5:", "socks5h:", proxy)
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")

    def redact(self, text: str) -> str:
        secret = self.authorization.partition(" ")[2]
        return text.replace(secret, "[token]") if secret else text


def is_exposed(url: str, proxy_url: str | None = None) -> bool:
    """Whether a request to this URL would cross a network as plain HTTP.

    Such a request must carry no credentials.
    """
    return urlsplit(url).scheme != "https" and bool(proxy_url or not _is_loopback(url))


def _is_loopback(url: str) -> bool:
    return bool(_THIS_MACHINE.fullmatch(urlsplit(url).hostname or ""))


def ambient_proxy(server: str) -> str | None:
    """The proxy that the environment names. As in kubectl, none is used to reach this machine."""
    if _is_loopback(server) or not any(name.lower().endswith("_proxy") for name in os.environ):
        return None
    import requests.utils  # requests is slow to import, and most Rundeck servers have no proxy.

    return requests.utils.select_proxy(server, requests.utils.get_environ_proxies(server))


def tls_context(
    ca_file: str | None, *, verify: bool, cert_file: str | None = None, key_file: str | None = None
) -> ssl.SSLContext:
    # ssl.create_default_context would not do. From Python 3.13, it refuses the certificates of
    # older clusters, which kubectl accepts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # As in kubectl, accept a CA that is an intermediate certificate and not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if not verify:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif ca_file:
            context.load_verify_locations(ca_file)
        else:
            import certifi

            context.load_default_certs()
            context.load_verify_locations(certifi.where())
    except OSError as error:
        raise BadCredentials(
            f"Cannot load the CA certificate {ca_file}: {error.strerror}. "
            "It must be a PEM file that Rundeck's user can read."
        ) from None
    if cert_file:
        add_client_certificate(context, cert_file, key_file)
    return context


def add_client_certificate(context: ssl.SSLContext, cert_file: str, key_file: str | None) -> None:
    try:
        # Without a password here, OpenSSL would ask on the terminal for that of an encrypted key.
        context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        raise BadCredentials(
            f"Cannot load the client certificate and its key: {error.strerror}. "
            "They must be a matching, unencrypted PEM pair that Rundeck's user can read."
        ) from None
