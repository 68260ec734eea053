"""Read kubeconfig files, and find a context's cluster and user in them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigMerger

from ..errors import BadCredentials, BadSetting
from ..schema import Json
from ..settings import server_url

PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Entry(NamedTuple):
    """A cluster or a user. Its paths are absolute, and its null or empty fields are left out."""

    name: str
    file: str
    fields: Json


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


class Kubeconfig:
    """One file, or several joined by colons as in KUBECONFIG."""

    def __init__(self, paths: str) -> None:
        files = [absolute(path) for path in paths.split(os.pathsep) if path]
        self.paths = os.pathsep.join(files)
        with self.reading():
            stamps = tuple(_stamp(file) for file in files if os.path.exists(file))
            if not stamps:
                raise ConfigException("no such file")
            self._current, self._entries = parsed(self.paths, stamps)

    @property
    def contexts(self) -> list[str]:
        return list(self._entries["context"])

    @property
    def has_clusters(self) -> bool:
        return bool(self._entries["cluster"])

    @property
    def current_context(self) -> str:
        # Of several files, kubectl believes the first and the Python client the last.
        if len(self._current) != 1:
            raise BadCredentials(
                f"The kubeconfig {self.paths} has {'more than one' if self._current else 'no'} "
                "current-context. Set one with kubectl config use-context, or set contexts."
            )
        return min(self._current)

    def server(self, context: str) -> str:
        with self.reading():
            return server_url(self.cluster(context).fields["server"])

    def cluster(self, context: str) -> Entry:
        with self.reading():
            return self._entry("cluster", self._entry("context", context).fields["cluster"])

    def user(self, context: str) -> Entry:
        """A context needs no user where a local proxy signs in."""
        with self.reading():
            name = self._entry("context", context).fields.get("user")
            return self._entry("user", name) if name else Entry("", "", {})

    def _entry(self, kind: str, name: str) -> Entry:
        if (found := self._entries[kind].get(str(name))) is None:
            raise ConfigException(f"it has no {kind} {name}")
        if kind not in found:
            raise ConfigException(f"Expected key {kind} in the {kind} {name}")
        given = {key: value for key, value in (found.value[kind] or {}).items() if value}
        folder = os.path.dirname(found.path)
        given |= {key: os.path.join(folder, given[key]) for key in PATHS if key in given}
        return Entry(str(name), found.path, given)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report a faulty file without quoting it, as the libraries' own messages do."""
        try:
            yield
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = f"line {line} is not the YAML of a kubeconfig"
        except (ConfigException, BadSetting) as error:
            cause = re.sub(r"/\{.*\}", "", str(error), flags=re.DOTALL).rstrip(".")
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}"
        except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
            cause = "it is not a kubeconfig in UTF-8, or an entry in it is malformed"
        else:
            return
        raise BadCredentials(
            f"Cannot load the kubeconfig {self.paths}: {cause}. "
            "Check config_file, and that kubectl can use the file as Rundeck's user."
        ) from None


@lru_cache(maxsize=4)
def parsed(paths: str, _stamps: object) -> tuple[set[str], dict[str, dict[str, Any]]]:
    """The current contexts, and each entry by its kind and name. It is read again on a change."""
    merger = _Merger(paths)
    merged = merger.config.value if merger.config_files else {}
    named = (file.get("current-context") for file in merger.config_files.values())
    return {str(name) for name in named if name}, {
        kind: {str(each["name"]): each for each in merged.get(f"{kind}s", ())}
        for kind in ("context", "cluster", "user")
    }


def _stamp(file: str) -> object:
    facts = os.stat(file)
    return facts.st_ino, facts.st_size, facts.st_ctime_ns


class _Merger(KubeConfigMerger):  # type: ignore[misc]
    def load_config(self, path: str) -> None:
        try:
            super().load_config(path)
        except ConfigException as error:
            if not str(error).endswith("file is empty"):
                raise
