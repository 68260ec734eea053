"""One Lease, which is both a lock and a history, so that one write changes both.

Every write is a compare-and-swap: it fails if the Lease has changed since it was read.
"""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from threading import Event, Thread
from typing import NamedTuple, TypeVar

from ..cli.interrupt import was_killed
from ..deadline import Deadline, TimedOut
from ..errors import Failure, log
from ..kube.client import Api
from ..kube.errors import OUTAGE, ApiError, Conflict, NotFound, Resource
from ..step.outcome import Outcome
from ..text import Json, read_time
from .format import HISTORY, MANAGED_BY, OWNER, LeaseId, decode, encode
from .history import History, Holder, Line

Value = TypeVar("Value")

LEASES = Resource("coordination.k8s.io/v1", "Lease")

# The lock's timings, in seconds. Each is measured by one machine's own clock. They must keep:
#   RENEW + PAUSE < SAFE             A holder that is in touch is always sure of its lock.
#   SAFE + DELIVERY <= SILENCE       A start arrives before another step can take the lock.
#   RENEW + LONGEST_GAP < SILENCE    An outage that hits both steps does not cost the lock.
#   PAUSE < RETURN                   A holder that is back in touch is heard from in time.
RENEW_SECONDS = 10  # How often the holder renews its lock.
PAUSE_SECONDS = 1  # How soon it tries again after a renewal has failed.
SAFE_SECONDS = 20  # For how long after a renewal the holder may start its command.
DELIVERY_SECONDS = 10  # How long a request may take.
# Another step takes over once it has watched the Lease for this long and seen no write.
SILENCE_SECONDS = 30
# Of the time between two reads of a waiting step, no more than this counts as watched.
LONGEST_GAP_SECONDS = 5
# A step that has taken over waits this long for the holder to come back, before it kills the
# holder's command.
RETURN_SECONDS = 5
# However short its timeout, a step tries for this long to record an outcome, unless it is killed.
RECORDING_SECONDS, RECORDING_SECONDS_WHEN_KILLED = 60, 5


class Record(NamedTuple):
    """A Lease as it was read. Its manifest is empty if there was none."""

    manifest: Json
    history: History

    @classmethod
    def of(cls, manifest: Json) -> "Record":
        return cls(manifest, decode(history_text(manifest), lease_path(manifest)))

    @classmethod
    def blank(cls, lease: LeaseId) -> "Record":
        return cls({}, History(lock=lease.lock) if lease.lock else History(lease.name))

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
        """The time of the last renewal, if that is long ago, and otherwise a blank.

        This compares the clocks of two machines. So it only says when a run's pod is worth a look,
        and never lets a step take the lock.
        """
        renewed = read_time(self.manifest.get("spec", {}).get("renewTime"))
        if not renewed or (datetime.now(timezone.utc) - renewed).total_seconds() < SILENCE_SECONDS:
            return ""
        return renewed.strftime("%Y-%m-%dT%H:%M:%SZ")


def history_text(manifest: Json) -> str:
    return str((manifest["metadata"].get("annotations") or {}).get(HISTORY, ""))


def lease_path(manifest: Json) -> str:
    return "{namespace}/{name}".format_map(manifest["metadata"])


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
    """Write a new history to the Lease.

    If the Lease has changed since it was seen, raise Conflict.
    """
    metadata, (history, text) = seen.manifest["metadata"], encode(history)
    spec = {
        "holderIdentity": renewed_by if history.holder else None,
        "leaseDurationSeconds": SILENCE_SECONDS,
        # The new time makes each write change the resourceVersion, which shows waiting steps that
        # the holder is alive.
        "renewTime": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    }
    metadata = {**metadata, "annotations": {**metadata["annotations"], HISTORY: text}}
    manifest = {**seen.manifest, "metadata": metadata, "spec": spec}
    return Record(api.update(LEASES.at(metadata["namespace"], metadata["name"]), manifest), history)


class Lock:
    def __init__(self, api: Api, lease: LeaseId, timeout: float) -> None:
        self.lease, self._api, self._patience = lease, api, max(timeout, RECORDING_SECONDS)
        self.latest = Record.blank(lease)
        self._unchanged_for, self._read_at = 0.0, time.monotonic()
        self._identity, self._uid, self._has_taken_over = "", "", False
        self._safe, self._has_lapsed = Deadline(0), False
        # If this step has taken the lock over, whether the step that started the command has come
        # back since.
        self.is_handed_back = False

    def read(self) -> Record:
        record = read_record(self._api.within(DELIVERY_SECONDS), self.lease)
        now = time.monotonic()
        watched = self._unchanged_for + min(now - self._read_at, LONGEST_GAP_SECONDS)
        self._unchanged_for = watched if record.version == self.latest.version else 0
        self.latest, self._read_at = record, now
        return record

    def watch(self) -> Record:
        """Read the Lease, as a step that waits does.

        If the Lease has been deleted since the last read, the run that held it is put back, because
        its command may still be running.
        """
        before, record = self.latest, self.read()
        if before.uid and record.uid != before.uid and (holder := before.history.holder):
            self.update(lambda now: now if now.find(holder) else now.adding(holder))
        return self.latest

    @property
    def is_renewed_by_another(self) -> bool:
        return self.latest.renewed_by != self._identity

    @property
    def has_gone_silent(self) -> bool:
        """Whether this step has watched the Lease for long, and has seen no change."""
        return self._unchanged_for >= SILENCE_SECONDS

    @property
    def is_surely_ours(self) -> bool:
        return bool(self._safe.remaining())

    @property
    def may_have_been_taken(self) -> bool:
        """Whether our renewals have lapsed for so long that another step may have taken over."""
        return (self._has_lapsed or not self.is_surely_ours) and self.latest.uid == self._uid

    def swap(self, seen: Record, history: History, identity: str = "") -> bool:
        """Write the history. False means that another write came first.

        If this raises because of an outage, the write may still have arrived.
        """
        api = self._api.within(DELIVERY_SECONDS)
        try:
            # A new Lease is first made empty and then updated. A delayed update fails on its old
            # version, whereas a delayed create could still add the line much later.
            seen = seen if seen.manifest else create_record(api, self.lease)
            self.latest = swap_record(api, seen, history, identity or seen.renewed_by)
        except (Conflict, NotFound):
            return False
        self._unchanged_for = 0
        return True

    def add(self, seen: Record, line: Line) -> bool:
        """Record the line, unless the record has changed since the decision to make it."""
        if line.holds_the_lock:
            self._hold(f"{line.by} ({line.id})", has_taken_over=False)

        def write(after_outage: bool) -> bool:
            is_unchanged = not after_outage or self.read().version == seen.version
            if is_unchanged and self.swap(seen, seen.history.adding(line), self._identity):
                return True
            # The write that came first may be an earlier try of our own, whose reply was lost.
            return self.read().history.find(line) == line

        is_added = self._through_outages(write)
        self._uid = self.latest.uid
        return is_added

    def take_over(self, seen: Record, line: Holder) -> bool:
        """Hold the lock for a step that has gone silent, until that one renews again."""
        self._hold(f"{line.by} ({line.id}), by {secrets.token_hex(4)}", has_taken_over=True)
        self._uid = seen.uid
        return self.swap(seen, seen.history, self._identity)

    def update(self, change: Callable[[History], History]) -> History:
        """Apply a change to the history as it is by now, and return what is then on record."""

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

        return self._through_outages(write)

    @contextmanager
    def renewing(self, line: Holder) -> Iterator[None]:
        stop = Event()

        def keep_renewing() -> None:
            pause = RENEW_SECONDS
            while not stop.wait(pause):
                pause = RENEW_SECONDS if self.renew(line) else PAUSE_SECONDS

        thread = Thread(target=keep_renewing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def renew(self, line: Holder) -> bool:
        """Show that the holder is alive.

        This never raises, since no failure here may stop the command.
        """
        safe = Deadline(SAFE_SECONDS)
        try:
            record = read_record(api := self._api.within(DELIVERY_SECONDS), self.lease)
            history, recorded = record.history, record.history.find(line)
            if recorded and self._has_taken_over and record.renewed_by != self._identity:
                self.is_handed_back = True
            # If we have been silent for long, another step may have been right to withdraw our
            # line.
            may_be_withdrawn = record.uid == self._uid and not self.is_surely_ours
            if not (recorded or may_be_withdrawn or self.is_handed_back):
                log.warning("The Lease was deleted or restored. Putting this run back on record.")
                record = record if record.manifest else create_record(api, self.lease)
                recorded = replace(line, outcome=Outcome.RUNNING)
                history = history.adding(recorded)
            if recorded and recorded.holds_the_lock and not self.is_handed_back:
                self._uid = swap_record(api, record, history, self._identity).uid
                self._has_lapsed |= not self.is_surely_ours
                self._safe = safe
        except (ApiError, TimedOut, Failure) as error:
            log.debug("Cannot renew the lock: %s", error)
            return False
        return True

    def _hold(self, identity: str, *, has_taken_over: bool) -> None:
        self._identity, self._has_taken_over, self.is_handed_back = identity, has_taken_over, False
        self._safe, self._has_lapsed = Deadline(SAFE_SECONDS), False

    def _through_outages(self, write: Callable[[bool], Value]) -> Value:
        """Try a write until the outage is over.

        The write is told whether it follows an outage. If so, it reads the Lease first, since its
        last try may have arrived.
        """
        began, after_outage = time.monotonic(), False
        while True:
            try:
                return write(after_outage)
            except OUTAGE as error:
                patience = RECORDING_SECONDS_WHEN_KILLED if was_killed() else self._patience
                if time.monotonic() - began >= patience:
                    raise
                if not after_outage:
                    log.info("Waiting to write the record: %s.", error)
            after_outage = True
            time.sleep(PAUSE_SECONDS)
