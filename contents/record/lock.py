"""x"""

import logging
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from threading import Event, Thread
from typing import NamedTuple, TypeVar

from ..cli.kill import was_killed
from ..deadline import Deadline, TimedOut
from ..errors import Failure
from ..kube.client import Api
from ..kube.errors import OUTAGE, ApiError, Conflict, NotFound, Resource
from ..step.command import Outcome
from ..text import Json, read_time
from .format import HISTORY, LOCK, MANAGED_BY, OWNER, LeaseId, decode, encode
from .history import Attempt, History

log = logging.getLogger(__name__)

Value = TypeVar("Value")

LEASES = Resource("coordination.k8s.io/v1", "Lease")
RENEW_SECONDS = 10
SILENCE_SECONDS = 30
REQUEST_SECONDS = 10
PAUSE_SECONDS = 1
# However short the timeout, an outcome is worth waiting this long to record.
LEAST_PATIENCE = 60
PATIENCE_WHEN_KILLED = 5
# A longer gap between two reads was an outage, in which the holder could not renew either.
LONGEST_GAP = 5
# Within this long of a renewal, no other step can have watched SILENCE_SECONDS pass.
SAFE_SECONDS = 20
# A step that is cut off tries to renew every second, so this is long enough to hear from it.
RETURN_SECONDS = 5


class Record(NamedTuple):
    """A Lease as it was read. Its manifest is empty if there was none."""

    manifest: Json
    history: History

    @classmethod
    def of(cls, manifest: Json, text: str = "") -> "Record":
        """A text stands in for the Lease's own, and such a record must never be written."""
        metadata, text = manifest["metadata"], text or history_text(manifest)
        return cls(manifest, decode(text, f"{metadata['namespace']}/{metadata['name']}"))

    @classmethod
    def blank(cls, lease: LeaseId) -> "Record":
        return cls({}, History(lock=lease.name) if lease.owner == LOCK else History(lease.name))

    @property
    def version(self) -> str:
        return str(self.manifest.get("metadata", {}).get("resourceVersion", ""))

    @property
    def uid(self) -> str:
        return str(self.manifest.get("metadata", {}).get("uid", ""))

    @property
    def renewed_by(self) -> str:
        return str(self.manifest.get("spec", {}).get("holderIdentity") or "")

    @property
    def silent_since(self) -> str:
        """For showing to a person. No step takes a lock by comparing two machines' clocks."""
        renewed = read_time(self.manifest.get("spec", {}).get("renewTime"))
        if not renewed or (datetime.now(timezone.utc) - renewed).total_seconds() < SILENCE_SECONDS:
            return ""
        return renewed.strftime("%Y-%m-%dT%H:%M:%SZ")


def history_text(manifest: Json) -> str:
    return str((manifest["metadata"].get("annotations") or {}).get(HISTORY, ""))


def read_record(api: Api, lease: LeaseId) -> Record:
    try:
        return Record.of(api.get(LEASES.at(lease.namespace, lease.lease_name)))
    except NotFound:
        return Record.blank(lease)


def create_record(api: Api, lease: LeaseId) -> Record:
    metadata = {
        "name": lease.lease_name,
        "labels": {MANAGED_BY: "kubernetes-workloads", OWNER: lease.owner_label},
        "annotations": {HISTORY: encode(Record.blank(lease).history)[1]},
    }
    manifest = {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
    return Record.of(api.create(LEASES.at(lease.namespace), manifest))


def swap_record(api: Api, seen: Record, history: History, renewed_by: str) -> Record:
    """Replace the record, unless it has changed since it was seen: that is a Conflict."""
    metadata, (history, text) = seen.manifest["metadata"], encode(history)
    spec = {
        "holderIdentity": renewed_by if history.holder else None,
        "leaseDurationSeconds": SILENCE_SECONDS,
        # It makes each write a change.
        "renewTime": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    }
    metadata = {**metadata, "annotations": {**metadata["annotations"], HISTORY: text}}
    manifest = {**seen.manifest, "metadata": metadata, "spec": spec}
    return Record(api.update(LEASES.at(metadata["namespace"], metadata["name"]), manifest), history)


class Lock:
    def __init__(self, api: Api, lease: LeaseId, timeout: float) -> None:
        self.lease, self._api, self._patience = lease, api, max(timeout, LEAST_PATIENCE)
        self.latest = Record.blank(lease)
        self._unchanged_for, self._read_at = 0.0, time.monotonic()
        self._identity, self._uid, self._is_stand_in = "", "", False
        self._safe, self._has_lapsed = Deadline(0), False
        # For a stand-in: whether the step that started the command has come back.
        self.is_relieved = False

    def read(self) -> Record:
        record = read_record(self._api.within(REQUEST_SECONDS), self.lease)
        now = time.monotonic()
        watched = self._unchanged_for + min(now - self._read_at, LONGEST_GAP)
        self._unchanged_for = watched if record.version == self.latest.version else 0
        self.latest, self._read_at = record, now
        return record

    @property
    def has_gone_silent(self) -> bool:
        """Whether our own reads have shown no change for long, by our own clock."""
        return self._unchanged_for >= SILENCE_SECONDS

    @property
    def is_surely_ours(self) -> bool:
        return bool(self._safe.remaining())

    @property
    def may_have_been_taken(self) -> bool:
        """Whether this Lease has at some time gone long enough without our renewal."""
        return (self._has_lapsed or not self.is_surely_ours) and self.latest.uid == self._uid

    def swap(self, seen: Record, history: History, identity: str = "") -> bool:
        """False means that another write was first. After an outage, it is not known."""
        api = self._api.within(REQUEST_SECONDS)
        try:
            # An empty one first, since no write could compare with a Lease that is not there.
            seen = seen if seen.manifest else create_record(api, self.lease)
            self.latest = swap_record(api, seen, history, identity or seen.renewed_by)
        except (Conflict, NotFound):
            return False
        self._unchanged_for = 0
        return True

    def add(self, seen: Record, attempt: Attempt) -> bool:
        """Record the attempt, unless the record has changed since the decision to make it."""
        if attempt.holds_the_lock:
            self._hold(f"{attempt.by} ({attempt.id})", is_stand_in=False)

        def write(after_outage: bool) -> bool:
            is_unchanged = not after_outage or self.read().version == seen.version
            if is_unchanged and self.swap(seen, seen.history.adding(attempt), self._identity):
                return True
            # The write that was first may be our own, whose reply was lost.
            return self.read().history.find(attempt) == attempt

        is_added = self._patiently(write)
        self._uid = self.latest.uid
        return is_added

    def stand_in(self, seen: Record, attempt: Attempt) -> bool:
        """Hold the lock for a step that has gone silent, until that one renews again."""
        self._hold(f"{attempt.by} ({attempt.id}), by {secrets.token_hex(4)}", is_stand_in=True)
        self._uid = seen.uid
        return self.swap(seen, seen.history, self._identity)

    def update(self, change: Callable[[History], History]) -> History:
        """Apply a change to whatever the record holds by now, and return what stands."""

        def write(after_outage: bool) -> History:
            record = self.read() if after_outage else self.latest
            is_fresh = after_outage
            while True:
                if (changed := change(record.history)) == record.history:
                    if is_fresh:
                        return changed
                elif self.swap(record, changed):
                    return self.latest.history
                record, is_fresh = self.read(), True

        return self._patiently(write)

    @contextmanager
    def renewing(self, attempt: Attempt) -> Iterator[None]:
        stop = Event()

        def keep_renewing() -> None:
            pause = RENEW_SECONDS
            while not stop.wait(pause):
                pause = RENEW_SECONDS if self.renew(attempt) else PAUSE_SECONDS

        thread = Thread(target=keep_renewing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def renew(self, attempt: Attempt) -> bool:
        """Show that the holder is alive. No failure here may stop the command."""
        safe = Deadline(SAFE_SECONDS)
        try:
            record = read_record(api := self._api.within(REQUEST_SECONDS), self.lease)
            history, recorded = record.history, record.history.find(attempt)
            if recorded and self._is_stand_in and record.renewed_by != self._identity:
                self.is_relieved = True
            may_be_withdrawn = record.uid == self._uid and not self.is_surely_ours
            if not (recorded or may_be_withdrawn or self.is_relieved):
                log.warning("The Lease was deleted or restored. Putting this run back on record.")
                record = record if record.manifest else create_record(api, self.lease)
                recorded = attempt._replace(outcome=Outcome.RUNNING)
                history = history.adding(recorded)
            if recorded and recorded.holds_the_lock and not self.is_relieved:
                self._uid = swap_record(api, record, history, self._identity).uid
                self._has_lapsed |= not self.is_surely_ours
                self._safe = safe
        except (ApiError, TimedOut, Failure) as error:
            log.debug("Cannot renew the lock: %s", error)
            return False
        return True

    def _hold(self, identity: str, *, is_stand_in: bool) -> None:
        self._identity, self._is_stand_in, self.is_relieved = identity, is_stand_in, False
        self._safe, self._has_lapsed = Deadline(SAFE_SECONDS), False

    def _patiently(self, write: Callable[[bool], Value]) -> Value:
        """Wait out an outage. The write is told of one, so that it reads back before it repeats."""
        began, after_outage = time.monotonic(), False
        while True:
            try:
                return write(after_outage)
            except OUTAGE as error:
                patience = PATIENCE_WHEN_KILLED if was_killed() else self._patience
                if time.monotonic() - began >= patience:
                    raise
                if not after_outage:
                    log.info("Waiting to write the record: %s.", error)
            after_outage = True
            time.sleep(PAUSE_SECONDS)
