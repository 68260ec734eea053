"""Kubernetes' protobuf encoding, decoded by a schema of just the fields in use."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ..schema import MESSAGES, Message

PROTOBUF = "application/vnd.kubernetes.protobuf"
MAGIC = b"k8s\0"
_SCHEMA: Mapping[str, Mapping[str, tuple[int, str]]] = {
    # The field raw is really bytes. Declared as what they hold, it is decoded without two copies.
    "PodListEnvelope": {"typeMeta": (1, "TypeMeta"), "raw": (2, "PodList")},
    "StatusEnvelope": {"typeMeta": (1, "TypeMeta"), "raw": (2, "Status")},
    "AnyEnvelope": {"typeMeta": (1, "TypeMeta")},
    "TypeMeta": {"kind": (2, "string")},
    "Status": {"message": (3, "string")},
    "ListMeta": {"token": (3, "string")},
    "PodList": {"metadata": (1, "ListMeta"), "items": (2, "Pod[]")},
    **MESSAGES,
}


def can_decode(kind: str) -> bool:
    return f"{kind}Envelope" in _classes()


def decode(body: bytes, kind: str) -> Message | None:
    """None means another kind of object, and ValueError one that is damaged or cut off."""
    if not can_decode(kind):
        return None
    envelope = _parsed(body, f"{kind}Envelope")
    if envelope and envelope.HasField("raw"):
        return envelope.raw if envelope.typeMeta.kind == kind else None
    # Another kind need not fit this one's schema.
    label = _parsed(body, "AnyEnvelope")
    if label and label.typeMeta.kind not in ("", kind):
        return None
    raise ValueError(f"the {kind} is damaged")


def _parsed(body: bytes, message: str) -> Message | None:
    from google.protobuf.message import DecodeError

    try:
        return _classes()[message].FromString(memoryview(body)[len(MAGIC) :])
    except DecodeError:
        return None


@cache
def _classes() -> dict[str, Any]:
    try:
        from google.protobuf.internal import api_implementation

        # Without its native code, protobuf is far slower than JSON.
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
