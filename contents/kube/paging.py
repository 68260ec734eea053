"""List a collection page by page, as JSON or as protobuf. A list is either whole or an error."""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import TypeVar

from ..deadline import in_background
from ..errors import log
from ..text import Json
from ..workloads import protobuf
from .client import JSON, Api, Query, Reply, parse_object, retry, within_parser_limits
from .errors import CutOff, Gone, KeptFailing, Resource, UnexpectedReply

Item = TypeVar("Item")
Whole = TypeVar("Whole")

METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
COMPACT = f"{protobuf.PROTOBUF},{JSON}"
PAGE_SIZE = 500
LIST_ATTEMPTS = 3
# This much of a page is enough to tell its encoding, its kind and the next page's token.
HEAD_BYTES = 4096
_AS_AN_API_SERVER_STARTS = re.compile(
    rb'\{"kind":"(?P<kind>\w+)","apiVersion":"[\w./]+","metadata":\{[^{}]*\},"items":\[(?=\{)'
)


def list_all(
    api: Api, resource: Resource, query: Query, read: Callable[[Json], Item], accept: str = JSON
) -> list[Item]:
    """Read each item as its page arrives, so that the whole reply is never held."""
    return through_all(api, resource, query, read, accept, list)


def through_all(
    api: Api,
    resource: Resource,
    query: Query,
    read: Callable[[Json], Item],
    accept: str,
    use: Callable[[Iterator[Item]], Whole],
) -> Whole:
    """Call use with the items, in the server's order. If the list expires, use is called again."""
    if accept == COMPACT and not protobuf.can_decode(f"{resource.kind}List"):
        accept = JSON
    for _ in range(LIST_ATTEMPTS):
        try:
            return use(chain.from_iterable(_pages(api, resource, query, read, accept)))
        except Gone as error:
            # The server offers a token to go on with, but that would skip or repeat items.
            log.debug("The list expired between pages. Starting it again.")
            expired = error
    raise KeptFailing(f"{api.server} dropped the list {LIST_ATTEMPTS} times") from expired


def _pages(
    api: Api, resource: Resource, query: Query, read: Callable[[Json], Item], accept: str
) -> Iterator[list[Item]]:
    ahead: dict[str, Future[tuple[Reply, bytes, Iterator[bytes]]]] = {}
    kind, token, followed = f"{resource.kind}List", "", set()

    def begin(token: str) -> tuple[Reply, bytes, Iterator[bytes]]:
        """Ask for a page, and wait for its first bytes."""
        paged = {"limit": str(PAGE_SIZE), **query, "continue": token}
        if token:
            paged.pop("resourceVersion", None)
        reply = api.request("list", resource, paged, accept=accept)
        return reply, next(chunks := reply.limited_chunks(), b""), chunks

    def page_at(token: str) -> tuple[list[Item], str]:
        reply, head, chunks = ahead.pop(token).result() if token in ahead else begin(token)
        # The server takes as long to write a page as we take to read one. So the next page is asked
        # for now, while this one is read.
        if (guess := _peek_at_token(head)) and guess not in followed and guess not in ahead:
            ahead[guess] = in_background(partial(begin, guess))
        with closing(reply), within_parser_limits(f"The reply of {api.server}"):
            return _read_page(head, chunks, kind, api.server, read)

    while token not in followed:
        followed.add(token)
        records, token = retry(partial(page_at, token), api.deadline)
        yield records
        # A short or empty page is not the end of the list. Only a page with no token is.
        if not token:
            return
    raise UnexpectedReply(f"{api.server} repeats a continue token, so its list has no end")


def _peek_at_token(head: bytes) -> str:
    """Guess the next page's token from a page's first bytes.

    If the token turns out to be another, the page that was fetched with the guess is not used.
    """
    if head.startswith(protobuf.MAGIC):
        # The token is the field after the list's resourceVersion.
        match = re.search(rb"(?s)\x12.\d+\x1a..?(eyJ[\w-]+)", head[:1024])
    else:
        match = re.search(rb'"continue": ?"([\w=-]+)"', head[:4096].partition(b'"items"')[0])
    return match[1].decode() if match else ""


def _read_page(
    head: bytes, chunks: Iterator[bytes], kind: str, server: str, read: Callable[[Json], Item]
) -> tuple[list[Item], str]:
    """A page's items, and the next page's token.

    The items are read as they arrive, so a page may be of any size. A page that is cut off is an
    error.
    """
    while len(head) < HEAD_BYTES and (chunk := next(chunks, None)) is not None:
        head += chunk
    if not head.startswith(protobuf.MAGIC):
        return _of_json(head, chunks, kind, server, read)
    records: list[Item] = []
    token = ""
    try:
        for part in protobuf.parts_of_list(head, chunks, kind):
            records += map(read, part.items)
            token = part.metadata.token or token
    except protobuf.Damaged:
        raise CutOff(server) from None
    except protobuf.OtherKind:
        raise UnexpectedReply.instead_of(kind, server) from None
    return records, token


def _of_json(
    head: bytes, chunks: Iterator[bytes], kind: str, server: str, read: Callable[[Json], Item]
) -> tuple[list[Item], str]:
    records: list[Item] = []
    if (start := _AS_AN_API_SERVER_STARTS.match(head)) and start["kind"] == kind.encode():
        items = chain([head[start.end() :]], chunks)
        rest = start[0] + _take_leading(items, server, lambda item: records.append(read(item)))
    else:
        rest = b"".join([head, *chunks])
    match parse_object(rest, (kind, "PartialObjectMetadataList"), server):
        case {"items": list() | None as last, **page}:
            metadata = page.get("metadata") or {}
            if all(isinstance(each, dict) for each in (metadata, *(last or ()))):
                return [*records, *map(read, last or ())], str(metadata.get("continue") or "")
    raise UnexpectedReply.instead_of(kind, server)


def _take_leading(chunks: Iterator[bytes], server: str, take: Callable[[Json], None]) -> bytes:
    """Parse a page's items one by one, except for the last, and return the rest of the page.

    A list from the API server's cache is one huge page. Parsed all at once, it would take many
    times its size in memory.
    """
    decoder, text, worth_a_try = json.JSONDecoder(), "", 0
    try:
        for more in codecs.iterdecode(chunks, "utf-8"):
            if len(text := text + more) < worth_a_try:
                continue
            position = 0
            with suppress(json.JSONDecodeError):
                while text.startswith(",{", (found := decoder.raw_decode(text, position))[1]):
                    take(found[0])
                    position = found[1] + 1
            # What is left is an unfinished item. Try again only once the text has doubled, or a
            # long item would be parsed anew with each chunk.
            worth_a_try = 2 * len(text := text[position:])
            if len(text) > protobuf.LARGEST_ITEM:
                raise CutOff(server)
    except UnicodeDecodeError:
        raise CutOff(server) from None
    return text.encode()
