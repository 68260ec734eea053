"""Take turns at a lock. decision.py says what a step does next, and lifecycle.py does it."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..cli import interrupt
from ..errors import log
from ..step.access import WorkloadAccess
from ..step.outcome import UNKNOWN, Interrupted, NeverStarted, Outcome, Result
from .decision import Action, Candidate, Turn, Work, decide, outcomes_in
from .format import LeaseId, refuse_if_full
from .history import Change, Holder, Line, Run, TaskLine
from .lifecycle import Place, RecordChanged
from .messages import Messages
from .watch import Reading, Watch

# A function that makes the Place for one look at the cluster, from what the record holds.
NewPlace = Callable[[Reading], Place]


class Decision(NamedTuple):
    turn: Turn
    # What the step runs once for. It is None for a rollout step.
    work: Work | None
    reading: Reading
    place: Place


class Ended(NamedTuple):
    """How a step's turn has ended."""

    # The run or the mark whose outcome is the step's own.
    line: Line
    # How the command ended, if this step saw that happen. It is None if the step only read the
    # outcome in the record.
    result: Result | None
    work: Work | None
    # What the Leases held when the turn ended.
    reading: Reading
    # Whether this step started the command.
    is_own: bool


class TurnTaking:
    def __init__(
        self,
        access: WorkloadAccess,
        leases: list[LeaseId],
        step: Candidate,
        shell: str = "",
        find_leases: Callable[[], list[LeaseId]] | None = None,
    ) -> None:
        """The step takes the first Lease. The others have the task's runs from before its lock.

        If a label or another step may change which Leases those are, find_leases finds them anew.
        """
        self._access, self._waiter, self._step, self._shell = access, access.waiter, step, shell
        self._watch = Watch(access, leases, shell)
        self._find_leases = find_leases or (lambda: leases)
        self._messages = Messages(access.cluster_flags)
        self._has_arrived = False
        # The work of the run that this step waits for, if it has joined one.
        self._joined: Work | None = None
        self._own_line = ""

    def run(self, new_place: NewPlace) -> Ended:
        """Wait for the step's turn, and then run its command or end as an earlier run did."""
        while True:
            move = self._waiter.until(lambda: self._next_move(self._decide(new_place)))
            try:
                if ended := move():
                    return ended
            except RecordChanged:
                pass
            except NeverStarted as reason:
                if not interrupt.was_killed():
                    if not (isinstance(reason, Interrupted) and self._waiter.has_time):
                        raise
                    log.info("%s Trying again.", reason)
            if interrupt.was_killed():
                sys.exit(interrupt.exit_code())

    def preview(self, new_place: NewPlace) -> Decision:
        """What the step would do now. This changes nothing."""
        reading = self._watch.read()
        place, histories = new_place(reading), self._watch.as_they_stand()
        work, step = place.work(), self._step._replace(on_arrival=outcomes_in(histories))
        return Decision(decide(histories, work, step), work, reading, place)

    def _decide(self, new_place: NewPlace) -> Decision:
        reading = self._watch.read()
        if not self._has_arrived:
            self._step = self._step._replace(on_arrival=self._outcomes_on_arrival(reading))
            self._has_arrived = True
        place = new_place(reading)
        # A step that has joined a run stays with that run, even if a rollout has brought new work.
        if self._joined:
            turn = decide(reading.histories, self._joined, self._step)
            if turn.action in (Action.JOIN, Action.REPORT):
                return Decision(turn, self._joined, reading, place)
        self._joined = None
        work = place.work()
        turn = decide(reading.histories, work, self._step)
        if turn.action is Action.JOIN:
            self._joined = work
        return Decision(turn, work, reading, place)

    def _outcomes_on_arrival(self, reading: Reading) -> dict[str, Outcome]:
        outcomes = outcomes_in(reading.histories)
        # A run whose pod has died counts as unknown from the start, so that force repeats it.
        if self._step.force:
            standing = outcomes_in(self._watch.as_they_stand())
            outcomes |= {id: outcome for id, outcome in standing.items() if outcome in UNKNOWN}
        return outcomes

    def _next_move(self, decision: Decision) -> Callable[[], Ended | None]:
        """Prepare what to do next. The move itself has no timeout, as a command may take days."""
        turn, work, reading, place = decision
        match turn:
            case Action.RUN, earlier:
                line = self._line_for(place, earlier, reading)
                self._own_line = line.id
                lifecycle = self._watch.new_lifecycle(line, place.prepare())
                last_look = partial(self._check_other_leases, reading)
                return lambda: self._ended(line, lifecycle.start(place, last_look), work)
            case Action.REPORT, Line() as earlier:
                return lambda: self._ended(earlier, None, work)
            case Action.STOP, Run() as unknown:
                raise self._messages.stopped_by(unknown, reading.lease.lock)
            case Action.JOIN, Run(outcome=Outcome.RUNNING) as run if self._watch.is_silent(run):
                return partial(self._adopt, run, work)
            case action, (Run() | Change()) as holder:
                is_own_command = action is Action.JOIN and self._step.execution.made(holder)
                self._watch.wait_for(holder, is_own_command=is_own_command)
        return lambda: None

    def _ended(self, line: Line, result: Result | None, work: Work | None) -> Ended:
        is_own = bool(line.id) and line.id == self._own_line
        return Ended(line, result, work, self._watch.last_reading(), is_own)

    def _check_other_leases(self, decided_on: Reading) -> None:
        """Just before the start, check that no other Lease has changed since the decision.

        No write covers two Leases, so each step writes to its own Lease first and then looks again.
        If one step takes a lock and another leaves it out, at least one of them sees the other.
        """
        leases, others = self._waiter.until(
            lambda: (self._find_leases(), self._watch.read_others())
        )
        if leases != self._watch.leases or others != decided_on.histories[1:]:
            self._watch = Watch(self._access, leases, self._shell)
            raise Interrupted("The task's lock or record changed just before the start.")

    def _line_for(self, place: Place, earlier: Line | None, reading: Reading) -> Holder:
        line, own = place.line, reading.histories[0]
        if isinstance(line, Run):
            refuse_if_full(own)
        if isinstance(earlier, TaskLine) and isinstance(line, Run):
            # The order of the lines usually shows which run a new run replaces. It does not if the
            # old run is in another Lease, or ran under another name of the image.
            is_renamed = earlier.is_unknown and not line.answers(earlier)
            if is_renamed or not own.find(earlier):
                line = replace(line, settles=earlier.id)
        self._messages.warn_of_unknown(line, reading.histories)
        return line

    def _adopt(self, run: Run, work: Work | None) -> Ended | None:
        try:
            result = self._watch.lifecycle_of(run).adopt()
        except NeverStarted as reason:
            log.info("%s", reason)
            return None
        # A forced step goes on to run the command again if the adopted outcome is unknown.
        runs_again = self._step.force and result.outcome in UNKNOWN and not interrupt.was_killed()
        return None if runs_again else self._ended(run, result, work)
