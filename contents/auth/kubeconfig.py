"""Read kubeconfig files, and find a context's cluster and user in them."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from ..errors import BadCredentials, BadSetting
from ..settings.reading import server_url
from ..text import Json

PATHS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Faulty(Exception):
    pass


class Entry(NamedTuple):
    """A cluster or a user in a kubeconfig. Its paths are absolute, and it has no empty fields."""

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
            found = (os.stat(file) for file in files if os.path.exists(file))
            stamps = tuple((each.st_ino, each.st_size, each.st_ctime_ns) for each in found)
            if not stamps:
                raise Faulty("no such file")
            self._current, self._entries = parsed(self.paths, stamps)

    @property
    def contexts(self) -> list[str]:
        return list(self._entries["context"])

    @property
    def has_clusters(self) -> bool:
        return bool(self._entries["cluster"])

    @property
    def current_context(self) -> str:
        # If the files name different current contexts, kubectl takes the first and the Python
        # client the last. We refuse to guess which one the operator means.
        if len(self._current) != 1:
            raise BadCredentials(
                f"The kubeconfig {self.paths} has {'more than one' if self._current else 'no'} "
                "current-context. Set one with kubectl config use-context, or set contexts."
            )
        return min(self._current)

    def server(self, context: str) -> str:
        with self.reading():
            return server_url(self.cluster(context).fields["server"])

    def namespace(self, context: str) -> str:
        with self.reading():
            return str(self._entry("context", context).fields.get("namespace", "default"))

    def cluster(self, context: str) -> Entry:
        with self.reading():
            return self._entry("cluster", self._entry("context", context).fields["cluster"])

    def user(self, context: str) -> Entry:
        """The context's user.

        A context may have none, as when a local proxy does the signing in.
        """
        with self.reading():
            name = self._entry("context", context).fields.get("user")
            return self._entry("user", name) if name else Entry("", "", {})

    def _entry(self, kind: str, name: str) -> Entry:
        if (found := self._entries[kind].get(str(name))) is None:
            raise Faulty(f"it has no {kind} {name}")
        path, entry = found
        if kind not in entry:
            raise Faulty(f"Expected key {kind} in the {kind} {name}")
        given, folder = _without_blanks(entry[kind] or {}), os.path.dirname(path)
        given |= {key: os.path.join(folder, given[key]) for key in PATHS if key in given}
        return Entry(str(name), path, given)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn any fault in the file into a message that does not quote the file.

        The libraries' own messages do quote it, and it may hold a token.
        """
        try:
            yield
        except (Faulty, BadSetting) as error:
            cause = re.sub(r"/\{.*\}", "", str(error), flags=re.DOTALL).rstrip(".")
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}"
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = "it is not a kubeconfig in UTF-8, or an entry in it is malformed"
        else:
            return
        raise BadCredentials(
            f"Cannot load the kubeconfig {self.paths}: {cause}. "
            "Check config_file, and that kubectl can use the file as Rundeck's user."
        ) from None


@lru_cache(maxsize=4)
def parsed(paths: str, _stamps: object) -> tuple[set[str], dict[str, dict[str, tuple[str, Json]]]]:
    """The names of the current contexts, and each context, cluster and user with its file.

    If two files have an entry of the same name, the first wins, as in kubectl. The result is
    cached, and _stamps makes the cache miss once a file has changed.
    """
    files = {path: _document(path) for path in paths.split(os.pathsep) if os.path.exists(path)}
    entries: dict[str, dict[str, tuple[str, Json]]] = {"context": {}, "cluster": {}, "user": {}}
    for path, document in files.items():
        for kind, by_name in entries.items():
            for entry in filter(None, document.get(f"{kind}s") or ()):
                by_name.setdefault(str(entry.get("name") or ""), (path, entry))
    return {str(name) for each in files.values() if (name := each.get("current-context"))}, entries


def _document(path: str) -> Json:
    """Read a file as kubectl does: as JSON if it is JSON, or else as its first YAML document."""
    import yaml  # This import is slow, and a step that signs in with a token does not need it.

    data = Path(path).read_bytes()
    with suppress(ValueError):
        return dict(json.loads(data))
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        return dict(next(yaml.load_all(data, loader), None) or {})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise Faulty(f"line {line} is not the YAML of a kubeconfig") from None
    except yaml.YAMLError:
        raise ValueError from None


def _without_blanks(fields: Json) -> Json:
    """Leave out the fields that are empty, which kubectl treats as absent."""
    given = {k: _without_blanks(v) if isinstance(v, dict) else v for k, v in fields.items()}
    return {key: value for key, value in given.items() if value}
