"""List things from one API server: all of them, or fail."""

import json
import logging
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from threading import Lock
from typing import TypeVar

from ..errors import BadCredentials, NotAPodList, Unreachable
from ..pod import Json
from . import refusal
from .deadline import Deadline, Transient, in_background
from .limit import within_parser_limits
from .login import Login
from .session import Listing, Session

log = logging.getLogger(__name__)

Record = TypeVar("Record")

PAGE_SIZE = 500
LIST_ATTEMPTS = 3
# Seconds for a request to get out. json.loads lets no other thread run until it is done.
HEAD_START = 0.003


class Api:
    def __init__(self, sign_in: Callable[[], Login], deadline: Deadline) -> None:
        self.deadline = deadline
        self._sign_in = sign_in
        self._signing_in = Lock()
        self._session = Session(sign_in())

    @property
    def login(self) -> Login:
        return self._session.login

    def read_all(self, listing: Listing, read: Callable[[Json], Record]) -> list[Record]:
        """Read each item as its page arrives, so that the whole list's JSON is never held."""
        for _ in range(LIST_ATTEMPTS):
            try:
                return [read(item) for page in self._pages(listing) for item in page]
            except refusal.Expired:
                # The token that the server offers instead would skip or repeat items.
                log.debug("The list expired between pages. Starting it again.")
        raise Unreachable(
            f"{self.login.server} dropped the list {LIST_ATTEMPTS} times before its last page "
            "(HTTP 410). Select fewer pods, or turn on use_cache."
        )

    def _pages(self, listing: Listing) -> Iterator[list[Json]]:
        ahead: dict[str, Future[bytes]] = {}

        def page_at(token: str) -> tuple[list[Json], str]:
            with within_parser_limits(f"The reply of {self.login.server}"):
                body = ahead.pop(token).result() if token in ahead else self._get(listing, token)
                # The server takes as long to write a page as we take to parse one: do both at once.
                if upcoming := _peek_at_token(body):
                    ahead[upcoming] = in_background(partial(self._get, listing, upcoming))
                    time.sleep(HEAD_START)
                return _parse(body, listing.kinds, self.login.server)

        token = ""
        while True:
            items, token = self.deadline.retry(partial(page_at, token))
            yield items
            # A short or empty page is not the end. Only a missing token is.
            if not token:
                return

    def _get(self, listing: Listing, token: str) -> bytes:
        query = {**listing.query, "limit": str(PAGE_SIZE), "continue": token}
        if token:
            query.pop("resourceVersion", None)
        session = self._session
        if session.login.expires and session.login.expires <= datetime.now(timezone.utc):
            session = self._renew(session)
        with suppress(BadCredentials):
            return session.fetch(listing, query, self.deadline)
        return self._renew(session).fetch(listing, query, self.deadline)

    def _renew(self, expired: Session) -> Session:
        with self._signing_in:
            # Another thread may have been first.
            if self._session is expired:
                self._session = Session(self._sign_in())
            return self._session


def _peek_at_token(body: bytes) -> str:
    """Guess the next page's token from the head of this one. A wrong guess is never used."""
    head = body[:4096].partition(b'"items"')[0]
    match = re.search(rb'"continue": ?"([\w=-]+)"', head)
    return match[1].decode() if match and body[-2:].rstrip().endswith(b"}") else ""


def _parse(body: bytes, kinds: tuple[str, ...], server: str) -> tuple[list[Json], str]:
    try:
        page = json.loads(body)
    except ValueError:
        # Without a length or chunks, a cut connection looks like the end of the body.
        if body.lstrip()[:1] in (b"", b"{"):
            raise Transient(f"{server} keeps cutting off its reply. Check any proxy.") from None
        page = None
    match page:
        case {"kind": kind, "items": list() | None as items} if kind in kinds:
            metadata = page.get("metadata") or {}
            if all(isinstance(each, dict) for each in (metadata, *(items or ()))):
                return items or [], str(metadata.get("continue") or "")
    raise NotAPodList(
        f"{server} answered with something other than a {kinds[0]}, such as a login page. "
        "Check that this is the API server's address."
    )
