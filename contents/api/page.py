"""Read one page of a list, in either encoding, into records and the next page's token."""

import json
import re
from collections.abc import Callable
from typing import TypeVar

from ..schema import Json
from . import protobuf
from .client import cut_off, parse_object, unexpected

Record = TypeVar("Record")

_UP_TO_ITEMS = re.compile(r'\s*\{.*?"items"\s*:\s*\[\s*', re.DOTALL)
_UP_TO_NEXT_ITEM = re.compile(r"\s*,?\s*")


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
    """Parse one item at a time. A page of them outgrows the CPU's cache, and is far slower."""
    text, decoder, records = body.decode("utf-8-sig", "replace"), json.JSONDecoder(), []
    if before := _UP_TO_ITEMS.match(text):
        position = before.end()
        while not text.startswith("]", position):
            try:
                item, position = decoder.raw_decode(text, position)
            except ValueError:
                raise cut_off(server) from None
            if not isinstance(item, dict):
                raise unexpected(server, kind)
            records.append(read(item))
            if gap := _UP_TO_NEXT_ITEM.match(text, position):
                position = gap.end()
        text = before[0] + text[position:]
    match parse_object(text.encode(), (kind, "PartialObjectMetadataList"), server):
        case {"items": [] | None, **page} if isinstance(about := page.get("metadata") or {}, dict):
            return records, str(about.get("continue") or "")
    raise unexpected(server, kind)
