"""Read the fields of a pod that the plugin needs, from Kubernetes' protobuf encoding or from JSON.

Both give objects with the same attributes, so pod.py need not know the encoding. As in protobuf, a
field that is absent has an empty value. A field of the wrong type, which a saved file may hold, has
an empty value too.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import chain
from types import SimpleNamespace
from typing import Any

from ..text import Json, read_time

# A protobuf message, or an object that gives JSON the same attributes.
Message = Any
# Each field's number and type, from k8s.io/api/core/v1. A type that ends in [] is a list.
MESSAGES: dict[str, dict[str, tuple[int, str]]] = {
    "Pod": {"metadata": (1, "ObjectMeta"), "spec": (2, "PodSpec"), "status": (3, "PodStatus")},
    "ObjectMeta": {
        "name": (1, "string"),
        "namespace": (3, "string"),
        "creationTimestamp": (8, "Time"),
        "deletionTimestamp": (9, "Time"),
        "labels": (11, "Entry[]"),
        "annotations": (12, "Entry[]"),
        "ownerReferences": (13, "OwnerReference[]"),
    },
    "OwnerReference": {
        "kind": (1, "string"),
        "name": (3, "string"),
        "uid": (4, "string"),
        "apiVersion": (5, "string"),
        "controller": (6, "bool"),
    },
    "PodSpec": {
        "containers": (2, "Container[]"),
        "terminationGracePeriodSeconds": (4, "int32"),
        "nodeName": (10, "string"),
        "initContainers": (20, "Container[]"),
    },
    "Container": {"name": (1, "string"), "image": (2, "string"), "restartPolicy": (24, "string")},
    "PodStatus": {
        "phase": (1, "string"),
        "conditions": (2, "PodCondition[]"),
        "message": (3, "string"),
        "reason": (4, "string"),
        "hostIP": (5, "string"),
        "podIP": (6, "string"),
        "containerStatuses": (8, "ContainerStatus[]"),
        "initContainerStatuses": (10, "ContainerStatus[]"),
    },
    "PodCondition": {
        "type": (1, "string"),
        "status": (2, "string"),
        "reason": (5, "string"),
        "message": (6, "string"),
    },
    "ContainerStatus": {
        "name": (1, "string"),
        "state": (2, "ContainerState"),
        "lastState": (3, "ContainerState"),
        "ready": (4, "bool"),
        "imageID": (7, "string"),
        "containerID": (8, "string"),
        "started": (9, "bool"),
    },
    "ContainerState": {
        "waiting": (1, "Waiting"),
        "running": (2, "Running"),
        "terminated": (3, "Terminated"),
    },
    "Waiting": {"reason": (1, "string"), "message": (2, "string")},
    "Running": {"startedAt": (1, "Time")},
    "Terminated": {
        "exitCode": (1, "int32"),
        "signal": (2, "int32"),
        "reason": (3, "string"),
        "message": (4, "string"),
        "startedAt": (5, "Time"),
        "finishedAt": (6, "Time"),
    },
    "Time": {"seconds": (1, "int64")},
    # One entry of a map, such as labels. Declared as a protobuf map, they would lose their order.
    "Entry": {"key": (1, "string"), "value": (2, "string")},
}
PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
# etcd stores no object of more than a few megabytes, so an item that is longer means a damaged
# reply.
LARGEST_ITEM = 32 * 1024**2
_SCHEMA: Mapping[str, Mapping[str, tuple[int, str]]] = {
    # The field raw is really bytes that hold a Status. Declared as a Status, it is parsed in the
    # same go.
    "StatusEnvelope": {"typeMeta": (1, "TypeMeta"), "raw": (2, "Status")},
    "TypeMeta": {"kind": (2, "string")},
    "Status": {"message": (3, "string")},
    "ListMeta": {"token": (3, "string")},
    "PodList": {"metadata": (1, "ListMeta"), "items": (2, "Pod[]")},
    "LeaseList": {"metadata": (1, "ListMeta"), "items": (2, "Lease[]")},
    "Lease": {"metadata": (1, "ObjectMeta"), "spec": (2, "LeaseSpec")},
    "LeaseSpec": {"renewTime": (4, "Time")},
    **MESSAGES,
}


def as_message(item: Json | Message) -> Message:
    return _READERS["Pod"](item) if isinstance(item, dict) else item


class _View:
    __slots__ = ("json",)

    def __init__(self, value: object) -> None:
        self.json = value if isinstance(value, dict) else {}

    def HasField(self, name: str) -> bool:
        return self.json.get(name) not in (None, "")


class _Entry:
    __slots__ = ("key", "value")

    def __init__(self, key: object, value: object) -> None:
        self.key = _string(key)
        self.value = _string(value)


def _string(value: object) -> str:
    if isinstance(value, str):
        return value
    return str(value).lower() if isinstance(value, int | float) else ""


def _time(value: object) -> SimpleNamespace:
    moment = read_time(value)
    return SimpleNamespace(seconds=int(moment.timestamp()) if moment else 0)


def _entries(value: object) -> list[_Entry]:
    return list(map(_Entry, value, value.values())) if isinstance(value, dict) else []


def _list_of(view: type[_View]) -> Callable[[object], list[_View]]:
    return lambda value: (
        [view(each) for each in value if isinstance(each, dict)] if isinstance(value, list) else []
    )


def _field(name: str, kind: str) -> property:
    return property(lambda view: _READERS[kind](view.json.get(name)))


_VIEWS = {
    message: type(message, (_View,), {name: _field(name, kind) for name, (_, kind) in own.items()})
    for message, own in MESSAGES.items()
}
_READERS: dict[str, Callable[[Any], object]] = {
    **_VIEWS,
    **{f"{message}[]": _list_of(view) for message, view in _VIEWS.items()},
    "string": _string,
    # Saved YAML is read with every value as text, so a bool and an int32 may come as text.
    "bool": lambda value: value in (True, "true"),
    "int32": lambda value: int(value) if re.fullmatch("-?[0-9]{1,10}", _string(value)) else 0,
    "Time": _time,
    "Entry[]": _entries,
}


def can_decode(kind: str) -> bool:
    return kind in _classes()


class Damaged(ValueError):
    """The reply is not valid protobuf, or was cut off."""


class OtherKind(ValueError):
    pass


def status_message(body: bytes) -> str:
    if not _classes():
        return ""
    return str(_parsed(body[len(MAGIC) :], "StatusEnvelope").raw.message)


def parts_of_list(head: bytes, chunks: Iterator[bytes], kind: str) -> Iterator[Message]:
    """Parse a list as it arrives. Each part is a list of the same kind, with some of the items."""
    if not can_decode(kind):
        raise OtherKind
    # The envelope has the kind, and then the list.
    _, end = _field_at(head, len(MAGIC))
    if _parsed(head[len(MAGIC) : end], "StatusEnvelope").typeMeta.kind not in ("", kind):
        raise OtherKind
    start, list_end = _field_at(head, end)
    if head[end : end + 1] != b"\x12" or start > len(head):
        raise Damaged
    left, buffer = list_end - start, b""
    for chunk in chain([head[start:]], chunks):
        buffer += chunk[: left - len(buffer)]
        whole = 0
        while (end := _field_at(buffer, whole)[1]) <= len(buffer):
            whole = end
        if whole:
            yield _parsed(memoryview(buffer)[:whole], kind)
        left, buffer = left - whole, buffer[whole:]
        if len(buffer) > LARGEST_ITEM:
            break
    if left:
        raise Damaged


def _field_at(data: bytes, position: int) -> tuple[int, int]:
    """Where a field's content starts and ends.

    If its header is cut off, both are beyond the data.
    """
    length = 0
    for count, byte in enumerate(data[position + 1 : position + 6]):
        length |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return position + count + 2, position + count + 2 + length
    return len(data) + 1, len(data) + 1


def _parsed(data: bytes | memoryview, message: str) -> Message:
    from google.protobuf.message import DecodeError

    try:
        return _classes()[message].FromString(data)
    except DecodeError:
        raise Damaged from None


@cache
def _classes() -> dict[str, Any]:
    try:
        from google.protobuf.internal import api_implementation

        # Without its native code, protobuf is far slower than JSON, so JSON is used instead.
        if api_implementation.Type() == "python":
            return {}
        from google.protobuf import descriptor_pb2, descriptor_pool
        from google.protobuf.message_factory import GetMessageClass
    except ImportError:
        return {}
    file = descriptor_pb2.FileDescriptorProto(name="kubernetes-workloads.proto")
    for message, fields in _SCHEMA.items():
        declared = file.message_type.add(name=message)
        for name, (number, kind) in fields.items():
            field, item = declared.field.add(name=name, number=number), kind.removesuffix("[]")
            field.label = field.LABEL_OPTIONAL if item == kind else field.LABEL_REPEATED
            if item in _SCHEMA:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{item}"
            else:
                field.type = getattr(field, f"TYPE_{item.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: GetMessageClass(pool.FindMessageTypeByName(name)) for name in _SCHEMA}
