"""The operator's own attributes: Default attributes, mappings and tags."""

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from ..errors import BadSetting, log
from ..text import as_text, items, printable
from .attributes import Attributes, canonical

# The attributes that decide where and how a step runs, and that a mapping may therefore not set.
# They are matched as Rundeck spells them in a script's environment, where default.name and
# default:name are the same variable.
_STEERING = re.compile(
    "NODE_EXECUTOR|FILE_COPIER|KUBE_POD_SHELL|FILE_COPY_DESTINATION_DIR"
    "|(LOCAL_|SCRIPT_EXEC|SCRIPT_COPY|DEFAULT_|KUBERNETES_).*"
)
# Mappings may be separated by spaces. A space starts a new mapping if "word=" follows it. But a
# space right after "=" starts a value, such as a URL with a query, unless the word that follows
# ends in .selector or .default.
_BETWEEN_ITEMS = re.compile(
    r"(?<=[^\s=])\s+(?=[^\s=]+\s*=)|(?<==)\s+(?=[^\s=]+\.(?:selector|default)\s*=)"
)
_SEPARATOR = re.compile(r"^[,;]|[,;]$|[,;][\w:.-]+=")


class Mapping(NamedTuple):
    name: str
    # The attribute to copy. It is blank if the mapping has only a fallback.
    source: str
    fallback: str | None


class Tag(NamedTuple):
    text: str
    is_selector: bool


def parse_defaults(text: str) -> Attributes:
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise BadSetting(f"{error}. Quote as in a shell: note='two words'.") from None
    defaults: Attributes = {}
    for word in map(printable, words):
        name, equals, value = word.partition("=")
        if not (name.strip() and equals):
            raise BadSetting(
                f'"{word}" is not key=value. Put no spaces around "=", '
                "and quote a value that has some: note='two words'."
            )
        # A comma or semicolon in a word suggests the wrong separator, unless the value was quoted.
        # A quoted word has lost its quotes here, and so is not found in the setting's text.
        if _SEPARATOR.search(word) and word in text:
            log.warning(
                'attributes: "%s" is taken as it stands. Put only spaces between items, '
                "and quote a value that is meant so.",
                word,
            )
        defaults[canonical(name)] = value
    return defaults


def parse_mappings(text: str) -> tuple[Mapping, ...]:
    selectors: list[tuple[str, str]] = []
    fallbacks: dict[str, str] = {}
    for item in (part for listed in items(text) for part in _BETWEEN_ITEMS.split(listed)):
        key, equals, value = (part.strip() for part in item.partition("="))
        name, _, suffix = key.rpartition(".")
        if not equals:
            raise BadSetting(f'"{item}" has no "=". Write NAME.selector=ATTRIBUTE.')
        if not name or suffix not in ("selector", "default"):
            log.warning('mapping: "%s" is ignored. Write NAME.selector=ATTRIBUTE.', item)
        elif _STEERING.fullmatch(re.sub("[^A-Z0-9]", "_", name.upper())):
            raise BadSetting(
                f"{name} decides where or how a step runs, so whoever labels a pod "
                "must not choose it. Give it a fixed value in Default attributes."
            )
        elif suffix == "default":
            fallbacks[name] = value
        else:
            selectors.append((name, _selected(item, value)))
    # A name may have several selectors. Only the first gets the fallback, or a later selector that
    # finds nothing would overwrite what the first has found.
    mappings = [Mapping(name, source, fallbacks.pop(name, None)) for name, source in selectors]
    return (*(Mapping(name, "", value) for name, value in fallbacks.items()), *mappings)


def parse_tags(text: str) -> tuple[Tag, ...]:
    tags = []
    for item in items(text):
        key, equals, value = (part.strip() for part in item.partition("="))
        if key == "tag.selector":
            tags.append(Tag(_selected(item, value), is_selector=True))
        else:
            if re.search(r"tags?\.sel", item, re.IGNORECASE):
                log.warning(
                    'tags: "%s" is taken as one fixed tag. '
                    "Write tag.selector=ATTRIBUTE, and put commas between items.",
                    item,
                )
            tags.append(Tag(key + equals + value, is_selector=False))
    return tuple(tags)


def _selected(item: str, attribute: str) -> str:
    if len(attribute.split()) != 1:
        raise BadSetting(
            f'"{item}" must name one attribute, such as labels:app. Put commas between items.'
        )
    return canonical(attribute)


def customise(
    node: Attributes, defaults: Attributes, mappings: Iterable[Mapping], tags: Iterable[Tag]
) -> None:
    node.update(defaults)
    for name, source, fallback in mappings:
        value = fallback if (found := node.get(source or name)) is None else found
        if value is not None and name not in defaults:
            node[name] = value
    values = [as_text(node.get(text)) if is_selector else text for text, is_selector in tags]
    node.setdefault("tags", ",".join(["pods", *filter(None, values)]))
