"""Read one page of a list, in either encoding, into records and the next page's token."""

import json
import re
from collections.abc import Callable
from typing import TypeVar

from ..schema import Json
from . import protobuf
from .client import cut_off, parse_object, unexpected

Record = TypeVar("Record")

_AS_AN_API_SERVER_STARTS = re.compile(
    rb'\{"kind":"(?P<kind>\w+)","apiVersion":"[\w./]+","metadata":\{[^{}]*\},"items":\[(?=\{)'
)


def peek_at_token(head: bytes) -> str:
    """Guess the next page's token from this one's first bytes. A wrong guess is never used."""
    if head.startswith(protobuf.MAGIC):
        # It follows the resourceVersion.
        match = re.search(rb"(?s)\x12.\d+\x1a..?(eyJ[\w-]+)", head[:1024])
    else:
        match = re.search(rb'"continue": ?"([\w=-]+)"', head[:4096].partition(b'"items"')[0])
    return match[1].decode() if match else ""


def read_page(
    body: bytes, kind: str, server: str, read: Callable[[Json], Record]
) -> tuple[list[Record], str]:
    reader = _of_protobuf if body.startswith(protobuf.MAGIC) else _of_json
    return reader(body, kind, server, read)


def _of_protobuf(
    body: bytes, kind: str, server: str, read: Callable[[Json], Record]
) -> tuple[list[Record], str]:
    try:
        page = protobuf.decode(body, kind)
    except ValueError:
        raise cut_off(server) from None
    if page is None:
        raise unexpected(server, kind)
    return [read(item) for item in page.items], page.metadata.token


def _of_json(
    body: bytes, kind: str, server: str, read: Callable[[Json], Record]
) -> tuple[list[Record], str]:
    records, rest = _take_leading_items(body, kind, server, read)
    match parse_object(rest, (kind, "PartialObjectMetadataList"), server):
        case {"items": list() | None as items, **page}:
            metadata = page.get("metadata") or {}
            if all(isinstance(each, dict) for each in (metadata, *(items or ()))):
                return [*records, *map(read, items or ())], str(metadata.get("continue") or "")
    raise unexpected(server, kind)


def _take_leading_items(
    body: bytes, kind: str, server: str, read: Callable[[Json], Record]
) -> tuple[list[Record], bytes]:
    """Read items one by one, and return the page without them. The last always stays in it.

    A page that is parsed whole outgrows the CPU's cache, and is far slower.
    """
    start = _AS_AN_API_SERVER_STARTS.match(body)
    if not start or start["kind"] != kind.encode():
        return [], body
    try:
        items = str(memoryview(body)[start.end() :], "utf-8")
    except ValueError:
        raise cut_off(server) from None
    records: list[Record] = []
    decoder, position = json.JSONDecoder(), 0
    while True:
        try:
            item, end = decoder.raw_decode(items, position)
        except ValueError:
            raise cut_off(server) from None
        if not items.startswith(",{", end):
            return records, start[0] + items[position:].encode()
        records.append(read(item))
        position = end + 1
