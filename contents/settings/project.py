"""This plugin's settings in a Rundeck project.properties, read as Rundeck reads them."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import BadSetting, MissingPackage, log
from ..text import closest, did_you_mean, items, printable
from .reading import Settings, boolean, read_settings, setting
from .source import ExecutorSettings, Options, SignInSettings, Source


@dataclass(frozen=True, repr=False)
class _OfAStep(SignInSettings):
    """The settings that a project can give to a workflow step. The others come only from a job."""

    contexts: tuple[str, ...] = setting("for the workload setting", items, ())
    folder: str = setting("for the fetch step")
    unexpandable: str = setting("what Rundeck does with an unknown ${...}")


PLUGIN = "kubernetes-workloads"
STEPS = ("run", "status", "mark", "rollout", "logs", "fetch")
# For each provider, by the last word of its name: its Rundeck service, and its settings.
PROVIDERS: dict[str, tuple[str, type[SignInSettings]]] = {
    "executor": ("NodeExecutor", ExecutorSettings),
    "copier": ("FileCopier", ExecutorSettings),
    "options": ("OptionValues", Options),
    **dict.fromkeys(STEPS, ("WorkflowNodeStep", _OfAStep)),
}
_REFERENCE = re.compile(r"\$\{([^${}]+)\}")
_OF_THE_SERVER = re.compile(r"\$\{(project\.name|(framework|rdeck)\.[^${}]+)\}")


class Project:
    def __init__(self, path: str, flags: Mapping[str, Any]) -> None:
        self._flags = {name: value for name, value in flags.items() if name != "token"}
        given = items(flags.get("token") or os.environ.get("RD_CONFIG_TOKEN", ""))
        # The tokens given in the terminal, by their path in key storage. A token that was given
        # with no path is under a blank.
        self._tokens = dict(map(_key_and_token, given))
        pairs = _pairs(path)
        self._values, self._counts = _expanded(dict(pairs)), Counter(key for key, _ in pairs)
        self._referred_to = {key for _, text in pairs for key in _REFERENCE.findall(text)}
        self.merges = self._values.get("project.resources.mergeNodeAttributes") != "false"
        self._gap = next(n for n in count(1) if f"resources.source.{n}.type" not in self._values)
        types = {n: self._values[f"resources.source.{n}.type"] for n in range(1, self._gap)}
        self.numbers = [number for number, name in types.items() if name == PLUGIN]
        self._kinds = {_prefix(name): kind for name, (_, kind) in PROVIDERS.items()}
        self._kinds |= {f"resources.source.{number}.config.": Source for number in self.numbers}
        self._real = {
            prefix + each.name: each
            for prefix, kind in self._kinds.items()
            for each in fields(kind)
        }
        faults = [printable(fault) for key in self._values for fault in self._faults_of(key)]
        if not self.numbers:
            likely_cause = f"{faults[0]} " if faults else ""
            raise BadSetting(
                f"Rundeck would find no node source of the type {PLUGIN} in {path}. "
                f"{likely_cause}It must be a project's whole configuration, in ASCII."
            )
        for fault in faults:
            log.warning("%s", fault)

    @property
    def sources(self) -> dict[str, Callable[[], Source]]:
        """For each node source, its name in messages and a function that reads its settings."""
        prefixes = {f"Node source {n}": f"resources.source.{n}.config." for n in self.numbers}
        return {name: partial(self._source, Source, prefix) for name, prefix in prefixes.items()}

    def drop_down(self) -> Source | None:
        is_set = any(key.startswith(_prefix("options")) for key in self._values)
        return self._source(Options, _prefix("options")) if is_set else None

    def provider(self, name: str) -> SignInSettings:
        return self._read(PROVIDERS[name][1], _prefix(name), {})

    @property
    def interpreters(self) -> list[str]:
        return sorted(self._values_of("interpreter") - {sys.executable})

    def token_for(self, key: str) -> str:
        """The token that was given in the terminal for this path in key storage.

        A token that was given with no path is used only if the project has just one server and one
        key. Otherwise it could be sent to the wrong server.
        """
        urls, keys = self._values_of("url"), self._values_of("token_storage_path")
        is_the_only = len(urls) < 2 and keys <= {key}
        if token := self._tokens.get(key) or (is_the_only and self._tokens.get("")):
            return token
        raise BadSetting(
            f"The token {key} is in key storage, which a terminal cannot read. Give it as --token "
            f"{key}=TOKEN, or in the variable RD_CONFIG_TOKEN. Put commas between several."
        )

    def _values_of(self, setting: str) -> set[str]:
        return {self._values.get(prefix + setting, "").strip() for prefix in self._kinds} - {""}

    def _source(self, kind: type[Source], prefix: str) -> Source:
        """A source's settings, in which a flag wins over the file.

        If a flag gives the url, the file's own tokens are dropped, since they are for another
        server.
        """
        flags, token = dict(self._flags), self._tokens.get("", "")
        if "url" in flags:
            flags |= {"config_file": "", "token": token, "token_storage_path": ""}
        elif token and len(self._values_of("url")) == 1 and self._values.get(f"{prefix}token"):
            flags["token"] = token
        return self._read(kind, prefix, flags)

    def _read(self, kind: type[Settings], prefix: str, flags: Mapping[str, Any]) -> Settings:
        own = (key for key in self._values if key.startswith(prefix))
        given = {_as_a_variable(key.removeprefix(prefix)): self._values[key] for key in own}
        given |= flags
        if (key := given.get("token_storage_path", "").strip()) and not (
            given.get("token") or given.get("config_file")
        ):
            given["token"] = self.token_for(key)
        try:
            for name, value in given.items():
                if found := _OF_THE_SERVER.search(str(value)):
                    raise BadSetting(f"{name}: only the server knows {found[0]}. Give a flag.")
            return read_settings(kind, {}, given)
        except BadSetting as error:
            raise BadSetting(f"{prefix}{error}") from None

    def _faults_of(self, key: str) -> Iterator[str]:
        """The ways in which Rundeck would ignore or misread this property.

        No message repeats the value of a setting, since it may be a secret.
        """
        value, source = self._values[key], re.match(r"resources\.source\.(\d{1,9})\.", key)
        is_ours = int(source[1]) in self.numbers if source else f".{PLUGIN}" in key
        if key.startswith("\xef\xbb\xbf") and (is_ours or "resources.source." in key):
            yield "Save the file with no byte order mark, which spoils its first key for Rundeck."
        elif source and key == f"{source[0]}type":
            if value != PLUGIN and closest(value.lower(), [PLUGIN], 0.85):
                yield f'{key} is "{value}". Write {PLUGIN}, with no space after it.'
            elif value == PLUGIN and not is_ours:
                yield f"{key} is never read: Rundeck stops at {self._gap}, which has no source."
        elif key.endswith(".provider"):
            ours = [f"{PLUGIN}-{name}" for name in PROVIDERS]
            if value not in ours and (near := closest(value, ours, 0.85)):
                yield f'{key} is "{value}". Did you mean {near}?'
        elif key in self._real:
            is_a_switch = self._real[key].metadata["parse"] is boolean
            if self._counts[key] > 1:
                yield f"{key} is set twice, and only the last counts."
            if is_a_switch and value not in ("true", "false", ""):
                yield f"{key} must be exactly true or false, or a server misreads it."
            if re.search("[\xc2-\xf4][\x80-\xbf]", value):
                yield f"Rundeck reads the UTF-8 in {key} as Latin-1. Write such letters as \\u00e9."
        elif key not in self._referred_to and (meant := self._with_a_prefix(key)):
            yield f"{key} counts for nothing without its prefix. Write {meant}."
        elif is_ours or not (source and f"{source[0]}type" in self._values):
            prefix, _, name = key.rpartition(".")
            if kind := self._kinds.get(f"{prefix}."):
                near = closest(name.lower(), [each.name for each in fields(kind)], 0.6)
            else:
                near = closest(key, self._real, 0.8 if is_ours else 0.95)
            if near or is_ours:
                yield f"A project has no setting {key}.{did_you_mean(near)}"

    def _with_a_prefix(self, key: str) -> str | None:
        keys = (f"resources.source.{number}.config.{key}" for number in self.numbers)
        return next(filter(self._real.__contains__, keys), None)


def _key_and_token(item: str) -> tuple[str, str]:
    """Read keys/PATH=TOKEN. An item that names no key is just a token."""
    if not item.removeprefix("/").startswith("keys/"):
        return "", item
    key, _, token = item.partition("=")
    return key, token


def _prefix(provider: str) -> str:
    return f"project.plugin.{PROVIDERS[provider][0]}.{PLUGIN}-{provider}."


def _as_a_variable(key: str) -> str:
    """Spell a key as a script gets it from Rundeck, with no case and no dashes."""
    return re.sub("[^a-z0-9]", "_", key.lower())


def _pairs(path: str) -> list[tuple[str, str]]:
    try:
        # Only --project needs this package, so a Rundeck server need not have it.
        import javaproperties

        text = Path(path).expanduser().read_text("latin-1")
        return javaproperties.loads(text, object_pairs_hook=list)
    except ImportError:
        raise MissingPackage(
            f"--project needs a package: {sys.executable} -m pip install javaproperties"
        ) from None
    except OSError as error:
        raise BadSetting(f'--project: cannot read "{path}": {error.strerror}.') from None
    except ValueError:
        raise BadSetting(
            f"--project: {path} has a \\u without four hex digits. Write a backslash as \\\\."
        ) from None


def _expanded(values: dict[str, str]) -> dict[str, str]:
    """Replace each ${key} by the value of that property, if there is such a property."""

    def expand(text: str, within: tuple[str, ...]) -> str:
        def value_of(found: re.Match[str]) -> str:
            if (key := found[1]) in within and values[key] != found[0]:
                raise BadSetting(f"--project: the value of {key} refers to itself.")
            is_known = key in values and key not in within
            return expand(values[key], (*within, key)) if is_known else found[0]

        return _REFERENCE.sub(value_of, text)

    return {key: expand(value, (key,)) for key, value in values.items()}
