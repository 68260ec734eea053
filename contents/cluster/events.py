"""Events, which alone say why a volume is not mounted or a StatefulSet's pod was refused."""

from ..api.client import Api
from ..api.paging import list_all
from ..api.resource import Resource
from ..text import excerpt


def last_warning(api: Api, namespace: str, kind: str, name: str) -> str:
    query = {"fieldSelector": f"involvedObject.kind={kind},involvedObject.name={name},type=Warning"}
    events = list_all(api, Resource("v1", "Event", namespace), query, dict)
    last = max(events, key=lambda e: e.get("lastTimestamp") or e.get("eventTime") or "", default={})
    return excerpt(last.get("message", ""))
