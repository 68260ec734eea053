"""Kubernetes' protobuf encoding, decoded by a schema of just the fields in use."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from ..schema import MESSAGES, Message

PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
_SCHEMA: Mapping[str, Mapping[str, tuple[int, str]]] = {
    "Envelope": {"typeMeta": (1, "TypeMeta"), "raw": (2, "bytes")},
    "TypeMeta": {"kind": (2, "string")},
    "Status": {"message": (3, "string")},
    "ListMeta": {"token": (3, "string")},
    "PodList": {"metadata": (1, "ListMeta"), "items": (2, "Pod[]")},
    **MESSAGES,
}


def peek_at_token(head: bytes) -> str:
    """Guess a list's continue token from its first bytes, where it follows the resourceVersion."""
    match = head.startswith(MAGIC) and re.search(rb"(?s)\x12.\d+\x1a..?(eyJ[\w-]+)", head[:1024])
    return match[1].decode() if match else ""


def can_decode(kind: str) -> bool:
    return kind in _classes()


def decode(body: bytes, kind: str) -> Message | None:
    """None means another kind of object, and ValueError one that is damaged or cut off."""
    if not can_decode(kind):
        return None
    from google.protobuf.message import DecodeError

    try:
        envelope = _classes()["Envelope"].FromString(memoryview(body)[len(MAGIC) :])
        if not envelope.HasField("raw"):
            raise ValueError("the envelope is empty")
        is_wanted, raw = envelope.typeMeta.kind == kind, envelope.raw
        del envelope  # It holds a second copy of the page.
        return _classes()[kind].FromString(raw) if is_wanted else None
    except DecodeError as error:
        raise ValueError(error) from None


@cache
def _classes() -> dict[str, Any]:
    try:
        from google.protobuf import descriptor_pb2, descriptor_pool
        from google.protobuf.internal import api_implementation
        from google.protobuf.message_factory import GetMessageClass
    except ImportError:
        return {}
    # Without its native code, protobuf is far slower than JSON.
    if api_implementation.Type() == "python":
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
