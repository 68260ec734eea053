"""Keep text harmless to Rundeck, and read lists and times as they are written."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

VALUE_LIMIT = 4096
# A number and its unit, as Kubernetes writes an amount of memory or CPU.
QUANTITY = r"([0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE])?"
# Control characters. Rundeck saves its last good node list as XML, and a single one of these makes
# that file unreadable.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
Json = dict[str, Any]


def printable(text: str) -> str:
    return text if text.isprintable() else _CONTROL.sub(" ", text)


def sanitize(text: str) -> str:
    """Make a cluster's text safe for Rundeck, which would expand ${private.x} to a secret."""
    if text.isprintable() and "$" not in text and len(text) <= VALUE_LIMIT:
        return text
    return printable(text).replace("${", "$ {")[:VALUE_LIMIT]


def excerpt(text: str) -> str:
    """Shorten what a server or a program said to one line of a message."""
    return " ".join(sanitize(text).split())[:500].rstrip(".")


def as_text(value: object) -> str:
    """Write an attribute's value as Rundeck does."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    return "" if value is None else str(value)


def items(text: str) -> tuple[str, ...]:
    stripped = (printable(item).strip() for item in re.split(r"[,\r\n]", text))
    return tuple(item for item in stripped if item)


def closest(word: str, known: Iterable[str], likeness: float = 0.7) -> str | None:
    """The known word, if any, of which this one may be a misspelling."""
    # This is imported only now, because most runs meet no unknown word.
    from difflib import get_close_matches

    return next(iter(get_close_matches(word, known, 1, likeness)), None)


def did_you_mean(near: str | None) -> str:
    """A sentence that suggests this word, to add to a message. With no word, it is blank."""
    return f" Did you mean {near}?" if near else ""


def some(names: Sequence[str], most: int = 5) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def fingerprint(*parts: str, length: int = 32) -> str:
    """The plugin's own hash of some texts. A "digest" is always the hash of an image's content."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:length]


def slug(text: str, length: int) -> str:
    """A short form of a text that may be part of the name of a Kubernetes object."""
    return re.sub("[^a-z0-9]+", "-", text.lower()).strip("-")[:length].rstrip("-")


def read_time(value: object) -> datetime | None:
    try:
        # Before Python 3.11, fromisoformat does not take a Z.
        moment = datetime.fromisoformat(as_text(value).replace("Z", "+00:00"))
        zoned = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
        return zoned.astimezone(timezone.utc)
    except (ValueError, OverflowError):
        return None
