"""Select nodes as a Rundeck node filter does, and say why one selects none."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..errors import BadSetting, log
from ..text import as_text, closest, did_you_mean, printable, some
from .attributes import Attributes, full_name, tags_of

# One word of a filter. Quotes count only in a word that starts with a quote, and there a doubled
# quote stands for the quote itself.
_WORD = re.compile(r"""(["'])(?:(?!\1).|\1(?:(?!\1)\S)*\1)*(?:\1(?:(?!\1)\S)*)?|\S+""", re.DOTALL)
# Rundeck's own filter keys, each with the attribute that it reads. If such a key has a blank value,
# Rundeck ignores the term.
_OWN_KEYS = {
    "name": "nodename",
    "hostname": "hostname",
    "tags": "tags",
    **{f"os-{each}": f"os{each.title()}" for each in ("name", "family", "arch", "version")},
}
_COMPARISON = re.compile(r"(?:,|(?<!\S))(!?)([\w:./-]*\w) *(!?)={1,2} *")
# Parts of a regular expression that Python would read differently from Java, or not at all.
_ONLY_JAVAS = re.compile(
    r"\\[pPQhHRXzZGvVkec]|\[[^]]*(\[|&&|--|\|\||~~)|\(\?<\w|\(\?\w*[uUda]|[*+?}]\+|.\(\?[a-z-]+\)"
)


class Term(NamedTuple):
    key: str
    # The values of a key that is given several times are joined into one list.
    value: str
    excludes: bool

    def __str__(self) -> str:
        sign = "!" if self.excludes else ""
        return f"{sign}{self.key}: {self.value}"

    @property
    def fault(self) -> BadSetting | None:
        parts = re.split("[,+]", self.value) if self.key == "tags" else [self.value]
        return next((each for each in map(_pattern, parts) if isinstance(each, BadSetting)), None)

    def values_in(self, node: Attributes) -> list[str]:
        if self.key == "tags":
            return tags_of(node)
        value = as_text(node.get(_OWN_KEYS.get(self.key, self.key)))
        return [value] if value.strip() else []

    def matches(self, node: Attributes) -> bool:
        values = self.values_in(node)
        if self.key != "tags":
            return any(_fits(self.value, each) or each in self.value.split(",") for each in values)
        return bool(values) and any(
            all(any(_fits(wanted, tag) for tag in values) for wanted in _split(clause, "+"))
            for clause in _split(self.value, ",")
        )


def selected(nodes: list[Attributes], text: str) -> list[Attributes]:
    if not (terms := _terms(text)):
        raise BadSetting(f'--filter: "{text}" has no key with a value, such as index: 1.')
    steps = [[term] for term in terms if not term.excludes]
    # A node is left out only if it matches all the terms that have a "!".
    if excluding := [term for term in terms if term.excludes]:
        steps.append(excluding)
    for step in steps:
        left = [node for node in nodes if _passes(node, step)]
        if not left:
            log.warning("%s", printable(_why_nothing(text, step, nodes)))
            return []
        if step[0].excludes and len(left) == len(nodes):
            _refuse_comparisons(text, step)
            for fault in filter(None, (term.fault for term in step)):
                log.warning("%s So it leaves out no node.", fault)
        nodes = left
    return nodes


def _passes(node: Attributes, step: Sequence[Term]) -> bool:
    matches = all(term.matches(node) for term in step)
    return not matches if step[0].excludes else matches


def _terms(text: str) -> list[Term]:
    values: dict[str, list[str]] = {}
    words = map(_unquoted, _WORD.finditer(text))
    for word in words:
        if word.endswith(":"):
            key, value = word[:-1], next(words, None)
        else:
            key, _, value = word.partition(":") if ":" in word else ("name", "", word)
        if value is not None:
            values.setdefault(key, []).append(value)
    terms = (Term(k.removeprefix("!"), ",".join(v), k.startswith("!")) for k, v in values.items())
    return [term for term in terms if term.value.strip() or term.key not in _OWN_KEYS]


def _unquoted(word: re.Match[str]) -> str:
    if not (quote := word[1]):
        return word[0]
    parts = f"{quote}((?:[^{quote}]|{quote * 2})*){quote}?"
    return re.sub(parts, lambda part: part[1].replace(quote * 2, quote), word[0])


def _split(text: str, separator: str) -> list[str]:
    """Split a text as Java's String.split does, which drops the empty parts at the end."""
    kept = text.rstrip(separator)
    return kept.split(separator) if kept or not text else []


def _fits(wanted: str, value: str) -> bool:
    pattern = _pattern(wanted)
    is_equal = wanted.strip() == value and not _is_in_slashes(wanted)
    return is_equal or bool(isinstance(pattern, re.Pattern) and pattern.fullmatch(value))


def _is_in_slashes(wanted: str) -> bool:
    return len(wanted) > 1 and wanted[0] == wanted[-1] == "/"


@lru_cache
def _pattern(wanted: str) -> re.Pattern[str] | BadSetting:
    """Compile a value as a regular expression, or return why it is not one.

    Rundeck takes a faulty expression as plain text. Between slashes it is an error, and then it is
    raised.
    """
    text = (wanted[1:-1] if _is_in_slashes(wanted) else wanted).strip()
    if javas := _ONLY_JAVAS.search(re.sub(r"\\\W", "_", text)):
        raise BadSetting(
            f'--filter: only Rundeck can judge "{javas[0]}" in {wanted}, which is Java\'s own '
            "syntax. Write it without, or try it on the Nodes page."
        )
    try:
        if "{" in re.sub(r"\\.|\[[^]]*\]|\{\d+(,\d*)?\}", "", text):
            raise re.error('"{" starts no count')
        return re.compile(text, re.ASCII)
    except (re.error, OverflowError) as error:
        fault = BadSetting(f"--filter: {wanted} is not a regular expression: {error}.")
    if _is_in_slashes(wanted):
        raise fault
    return fault


def _refuse_comparisons(text: str, terms: Sequence[Term]) -> None:
    """Refuse a comparison with "=", which Rundeck would misread without an error.

    It takes index == 1 for three node names, and labels:app=web for the key labels with the value
    app=web.
    """
    for key, value, _ in terms:
        if "=" in key or ("=" in value and key in ("name", "labels", "default", "tasks")):
            better = _COMPARISON.sub(_as_a_term, text)
            raise BadSetting(f'--filter: Rundeck has no "=". Write: {" ".join(better.split())}')


def _as_a_term(comparison: re.Match[str]) -> str:
    """Rewrite "KEY =" as "KEY: ". A "!" before the key or before the "=" gives "!KEY: "."""
    before_key, key, before_equals = comparison.groups()
    sign = "" if before_key == before_equals else "!"
    return f" {sign}{key}: "


def _why_nothing(text: str, step: Sequence[Term], nodes: list[Attributes]) -> str:
    """Say why these terms leave no node.

    If the filter itself is wrong, raise BadSetting instead.
    """
    term, shown = step[0], " ".join(map(str, step))
    _refuse_comparisons(text, _terms(text))
    if term.fault and not term.excludes:
        raise term.fault
    said = f'The filter selects nothing: "{shown}" leaves no node out of {len(nodes)}.'
    if values := sorted({value for node in nodes for value in term.values_in(node)}):
        return f"{said} For {term.key}, they have: {some(values, 10)}."
    known = {name for node in nodes for name in node if as_text(node[name]).strip()}
    if (key := f"{term.key}:{term.value.partition(':')[0]}") in known:
        return f'{said} Put a space after the key, as in "{key}: VALUE".'
    if term.key.startswith("tasks:") and not any(name.startswith("tasks:") for name in known):
        return f"{said} None has a task. That takes include_tasks, and a task's label or a run."
    likely = (each for each in (full_name(term.key, ()), f"labels:{term.key}") if each in known)
    near = next(likely, None) or closest(term.key, known, 0.6)
    return f"{said} None has {term.key}.{did_you_mean(near)}"
