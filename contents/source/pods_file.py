"""Read the pods that kubectl get pods -o json or -o yaml saved."""

import json
import os
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import yaml

from ..errors import BadSetting, NotAPodList
from ..kube.client import CHUNK, limited, within_parser_limits
from ..text import Json, excerpt

HOW_TO_SAVE = "Save the list with: kubectl get pods -A -o json"
# The largest YAML file that is read. Parsing YAML takes some fifty times its size in memory.
YAML_BYTES = 32 * 1024**2
YAML_DEPTH = 200
_GAP = re.compile(r"[\s\ufeff]*")


def saved_items(path: str) -> list[Json]:
    origin = "Standard input" if path == "-" else f"The file {path}"
    with within_parser_limits(origin):
        try:
            documents = _documents(_read(path, origin))
            if not documents:
                raise ValueError("it is empty")
            return [pod for document in documents for pod in _pods_in(document)]
        except (ValueError, yaml.YAMLError) as error:
            cause = _cause(error)
    raise NotAPodList(f"{origin} is not a pod list: {cause}. {HOW_TO_SAVE}")


def _read(path: str, origin: str) -> bytes:
    try:
        with open(os.dup(0) if path == "-" else os.path.expanduser(path), "rb") as file:
            size = os.fstat(file.fileno()).st_size
            return b"".join(limited(iter(partial(file.read, CHUNK), b""), size, origin))
    except OSError as error:
        raise BadSetting(f"pods_file: cannot read {path}: {error.strerror}.") from None


def _documents(data: bytes) -> list[Any]:
    text = data.decode(json.detect_encoding(data))
    try:
        return list(_json_documents(text))
    except json.JSONDecodeError:
        # If the text is plainly meant as JSON, report its fault now. YAML would only find it
        # slowly.
        if re.match(r'\s*\{\s*"', text) and not re.search("^---", text, re.MULTILINE):
            raise
    if len(data) > YAML_BYTES:
        raise ValueError(f"it is not JSON, and YAML may have {YAML_BYTES // 1024**2} MiB at most")
    _check_depth(text)
    documents = [each for each in yaml.load_all(text, _TextLoader) if each is not None]
    for document in documents:
        # YAML that is cut off still parses. But kubectl writes a list's kind after its items, so a
        # missing kind gives it away.
        keys = document.keys() if isinstance(document, dict) else set()
        if "apiVersion" in keys and not keys & {"kind", "spec"}:
            raise ValueError("it has no kind, so it seems to be cut off")
    return documents


def _check_depth(text: str) -> None:
    """Refuse YAML that is nested too deeply. libyaml would crash on it, with no message."""
    depth = 0
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > YAML_DEPTH:
            raise RecursionError


def _json_documents(text: str) -> Iterator[Any]:
    position = 0
    while (gap := _GAP.match(text, position)) and gap.end() < len(text):
        document, position = json.JSONDecoder().raw_decode(text, gap.end())
        yield document


def _pods_in(document: object) -> list[Json]:
    match document:
        case {"items": items, **others} if others.get("kind", "List") in ("List", "PodList"):
            document = items or []
    pods: list[Any] = document if isinstance(document, list) else [document]
    for pod in pods:
        if not isinstance(pod, dict):
            raise ValueError("it holds plain text, such as kubectl's table")
        # A pod may have no kind: the API server leaves it out of a list's items, and jq may have
        # picked a single item out of such a list.
        has_containers = isinstance(pod.get("spec"), dict) and "containers" in pod["spec"]
        kind = pod.get("kind", "Pod" if pods is document or has_containers else None)
        if kind != "Pod":
            raise ValueError(f"it holds a {kind if isinstance(kind, str) else 'different object'}")
    return pods


def _cause(error: Exception) -> str:
    # YAML's own message would quote the line, which may hold an environment value.
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return excerpt(f"line {error.problem_mark.line + 1}: {error.problem}")
    return excerpt(str(error))


class _TextLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """It reads every value but null as text, so that a label of 1.10 or no stays as it is."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # Lists that were appended with >> make a single document with repeated keys, of which YAML
        # would keep only the last.
        if [key.value for key, _ in node.value].count("apiVersion") > 1:
            raise ValueError('it holds several documents with no "---" line between them')
        return dict(super().construct_mapping(node, deep))
