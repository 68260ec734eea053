"""List a collection page by page: all of it, or fail."""

import logging
import re
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from ..schema import Json, Message
from . import protobuf
from .background import in_background
from .client import JSON, Api, Query, cut_off, parse_object, unexpected
from .errors import Gone, KeptFailing, UnexpectedReply
from .limit import within_parser_limits
from .resource import Resource
from .retry import retry

log = logging.getLogger(__name__)

Record = TypeVar("Record")
# The items, and the token for the next page.
Page = tuple[Sequence[Json | Message], str]

METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
COMPACT = f"{protobuf.PROTOBUF},{JSON}"
PAGE_SIZE = 500
LIST_ATTEMPTS = 3
# Seconds for a request to get out. json.loads lets no other thread run until it is done.
HEAD_START = 0.003


def list_all(
    api: Api, resource: Resource, query: Query, read: Callable[[Json], Record], accept: str = JSON
) -> list[Record]:
    """Read each item as its page arrives, so that the whole reply is never held."""
    if accept == COMPACT and not protobuf.can_decode(f"{resource.kind}List"):
        accept = JSON
    for _ in range(LIST_ATTEMPTS):
        try:
            return [read(item) for page in _pages(api, resource, query, accept) for item in page]
        except Gone as error:
            # The token that the server offers instead would skip or repeat items.
            log.debug("The list expired between pages. Starting it again.")
            expired = error
    raise KeptFailing(f"{api.server} dropped the list {LIST_ATTEMPTS} times") from expired


def _pages(api: Api, resource: Resource, query: Query, accept: str) -> Iterator[Sequence[Json]]:
    # By token: the first chunk of each page that was asked for early, and its whole body.
    ahead: dict[str, tuple[Future[bytes], Future[bytes]]] = {}
    kind, token, followed = f"{resource.kind}List", "", set()

    def download(token: str, head: Future[bytes]) -> bytes:
        paged = {**query, "limit": str(PAGE_SIZE), "continue": token}
        if token:
            paged.pop("resourceVersion", None)
        return api.request("list", resource, paged, accept=accept).read(head.set_result)

    def ask_ahead(token: str) -> None:
        """The server takes as long to write a page as we take to read one: do both at once."""
        if token and token not in followed and token not in ahead:
            head: Future[bytes] = Future()
            ahead[token] = head, in_background(partial(download, token, head))
            time.sleep(HEAD_START)

    def page_at(token: str) -> Page:
        head, early = ahead.pop(token, (Future(), None))
        # Only now, or the downloads could run any number of pages ahead of the reading.
        head.add_done_callback(lambda _: ask_ahead(protobuf.peek_at_token(head.result())))
        with within_parser_limits(f"The reply of {api.server}"):
            body = early.result() if early else download(token, head)
        if not body.startswith(protobuf.MAGIC):
            ask_ahead(_peek_at_token(body))
            return _parse(body, kind, api.server)
        items, upcoming = _decode(body, kind, api.server)
        ask_ahead(upcoming)
        return items, upcoming

    while token not in followed:
        followed.add(token)
        items, token = retry(partial(page_at, token), api.deadline)
        yield items
        # A short or empty page is not the end. Only a missing token is.
        if not token:
            return
    raise UnexpectedReply(f"{api.server} repeats a continue token, so its list has no end")


def _peek_at_token(body: bytes) -> str:
    """Guess the next page's token from the head of this one. A wrong guess is never used."""
    head = body[:4096].partition(b'"items"')[0]
    match = re.search(rb'"continue": ?"([\w=-]+)"', head)
    return match[1].decode() if match and body[-2:].rstrip().endswith(b"}") else ""


def _parse(body: bytes, kind: str, server: str) -> Page:
    match parse_object(body, (kind, "PartialObjectMetadataList"), server):
        case {"items": list() | None as items, **page}:
            metadata = page.get("metadata") or {}
            if all(isinstance(each, dict) for each in (metadata, *(items or ()))):
                return items or [], str(metadata.get("continue") or "")
    raise unexpected(server, kind)


def _decode(body: bytes, kind: str, server: str) -> Page:
    try:
        page = protobuf.decode(body, kind)
    except ValueError:
        raise cut_off(server) from None
    if page is None:
        raise unexpected(server, kind)
    return page.items, page.metadata.token
