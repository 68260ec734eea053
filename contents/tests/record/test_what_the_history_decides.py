"""What a step makes of the lines that it finds, and what is left of them as they age."""

import json
from dataclasses import replace

import pytest

from contents.record.decision import Action, Candidate, Execution, Work, decide
from contents.record.format import decode, encode
from contents.record.history import Change, History, Mark, Run
from contents.step.outcome import Outcome

from ..pods import at

CHANGE = Change(id="c", action="restart", outcome=Outcome.SUCCEEDED, seconds=1, note="why")


def work(key="1"):
    return Work.for_key("migrate", key)


def line(minute, outcome, key="1", kind=Run, **details):
    usual = {"id": f"run-{minute}", "started": at(minute), "workload": "web"}
    usual |= {"execution": str(minute), "first_execution": str(minute), "outcome": Outcome(outcome)}
    return replace(work(key).as_a(kind), **usual | details)


def locked(*lines):
    return History(lock="db", lines=list(lines))


def unlocked(*lines):
    return History("migrate", lines=list(lines))


def turn(*histories, key="1", force=False):
    """For a step of a new execution, which has only just arrived."""
    found = {each.id: each.outcome for history in histories for each in history.lines}
    return decide(histories, work(key), Candidate(Execution("new", "new"), force, found)).action


@pytest.mark.parametrize(
    ("with_lock", "without", "action"),
    [
        ([line(1, "failed")], [line(2, "succeeded")], Action.REPORT),
        ([line(2, "failed")], [line(1, "succeeded")], Action.RUN),
        ([line(1, "succeeded")], [line(2, "failed")], Action.RUN),
        ([line(2, "succeeded")], [line(1, "failed")], Action.REPORT),
        ([line(2, "failed")], [line(1, "failed"), line(3, "succeeded")], Action.REPORT),
        ([line(1, "failed"), line(3, "succeeded")], [line(2, "failed")], Action.REPORT),
        ([line(1, "failed", kind=Mark), line(2, "failed")], [line(3, "succeeded")], Action.REPORT),
        ([line(1, "failed", kind=Mark)], [line(2, "succeeded", kind=Mark)], Action.REPORT),
        ([line(2, "failed", kind=Mark)], [line(1, "succeeded", kind=Mark)], Action.RUN),
        ([line(1, "running")], [line(2, "succeeded", kind=Mark)], Action.JOIN),
    ],
)
def test_of_runs_with_a_lock_and_without_it_the_newest_counts(with_lock, without, action):
    assert turn(locked(*with_lock), unlocked(*without)) is action


@pytest.mark.parametrize(
    ("marked", "ran", "action"),
    [("succeeded", "failed", Action.REPORT), ("failed", "succeeded", Action.RUN)],
)
def test_a_mark_under_the_lock_outweighs_any_run_without_it(marked, ran, action):
    assert turn(locked(line(1, marked, kind=Mark)), unlocked(line(2, ran))) is action


@pytest.mark.parametrize(
    ("holder", "action"),
    [
        (line(2, "running"), Action.WAIT),
        (line(2, "running", "2", settles="run-1"), Action.WAIT),
        (line(2, "running", "2"), Action.STOP),
    ],
)
def test_an_unknown_outcome_is_waited_out_only_if_the_holder_will_settle_it(holder, action):
    assert turn(locked(line(1, "died"), holder), key="3") is action


def test_a_line_settles_only_the_unknown_outcome_that_it_names():
    lines = [line(1, "died"), line(2, "died", "2"), line(3, "succeeded", "3", settles="run-1")]
    assert turn(locked(*lines), key="4") is Action.STOP
    lines.append(line(4, "succeeded", "2", kind=Mark))
    assert turn(locked(*lines), key="4") is Action.RUN


@pytest.mark.parametrize("kind", [locked, unlocked])
@pytest.mark.parametrize(
    ("outcomes", "action"),
    [
        (["succeeded"], Action.REPORT),
        (["failed", "succeeded"], Action.REPORT),
        (["succeeded", "failed"], Action.RUN),
        (["succeeded", "died"], Action.REPORT),
        (["died", "failed"], Action.RUN),
        (["running"], Action.JOIN),
    ],
)
@pytest.mark.parametrize("later_workload", ["web", "worker"])
def test_old_lines_decide_as_they_did_when_they_were_new(kind, outcomes, action, later_workload):
    old = [line(minute, outcome) for minute, outcome in enumerate(outcomes)]
    history = kind(*old, line(9, "failed", "2", workload=later_workload))
    assert [turn(history), turn(history.folded(1))] == [action] * 2


def test_each_workload_keeps_its_last_line_however_old():
    lines = [line(1, "succeeded"), line(2, "failed", "2"), line(3, "failed", "3", workload="api")]
    assert [each.id for each in locked(*lines).folded(1).lines] == ["run-2", "run-3"]


def test_an_old_success_on_one_workload_does_not_hide_a_later_failure_on_another():
    lines = [line(1, "succeeded", workload="api"), line(2, "failed"), line(3, "failed", "2")]
    assert turn(locked(*lines).folded(1)) is Action.RUN


@pytest.mark.parametrize("overruling", [{"kind": Mark}, {"settles": "run-1"}])
@pytest.mark.parametrize("then", ["failed", "running"])
def test_an_old_line_still_outweighs_a_success_from_before_the_lock(overruling, then):
    again = line(3, then)
    history = locked(line(2, "failed", **overruling), again, line(4, "succeeded", "2"))
    folded = history.adding(line(5, "succeeded", "3")).folded(2)
    assert turn(folded.replacing(again, None), unlocked(line(1, "succeeded"))) is Action.RUN


def by_image(minute, outcome, image, **details):
    [once_for] = Work.for_image("migrate", image).fingerprints
    return line(minute, outcome, once_per="image", once_for=once_for, image=image, **details)


@pytest.mark.parametrize(
    ("marked", "later", "then"),
    [
        ("mirror.test/app:1", "app:1", Action.REPORT),
        ("app:1@sha256:aaaa", "app:1@sha256:bbbb", Action.RUN),
        ("app:1@sha256:aaaa", "app:1", Action.RUN),
        ("shop/app:1", "mail/app:1", Action.RUN),
    ],
)
@pytest.mark.parametrize("outcome", ["succeeded", "failed"])
def test_an_old_mark_and_a_later_one_for_a_similar_name(marked, later, then, outcome):
    def turns(history):
        step, before = (
            Candidate(Execution("new", "new"), False, {}),
            by_image(0, "succeeded", marked),
        )
        step.on_arrival.update({each.id: each.outcome for each in (before, *history.lines)})
        works = (Work.for_image("migrate", image) for image in (marked, later))
        return [decide([history, unlocked(before)], each, step).action for each in works]

    lines = by_image(1, "failed", marked, kind=Mark), by_image(2, outcome, later, kind=Mark)
    history = locked(*lines, *(line(minute, "failed") for minute in (3, 4)))
    expected = [Action.RUN] * 2 if outcome == "failed" else [then, Action.REPORT]
    assert [turns(history), turns(history.folded(2))] == [expected] * 2


def test_2000_tasks_fit_under_one_lock_and_stay_done():
    lines = [line(0, "succeeded", id=str(n), task=f"backfill-{n}") for n in range(2000)]
    history = encode(locked(line(1, "succeeded"), *lines))[0]
    assert turn(history) == Action.REPORT
    assert turn(history, key="2") == Action.RUN


def test_rollouts_and_executions_take_no_room_from_what_is_done():
    lines = [CHANGE, line(2, "succeeded", "2", once_per="execution")]
    assert locked(*lines, line(3, "failed", "3")).folded(1).done == set()


@pytest.mark.parametrize(
    "history",
    [
        unlocked(line(1, "failed", exit_code=3, seconds=0, note="why", settles="run-0")),
        unlocked(line(1, "failed", kind=Mark, reason="why", node="n", one_off=True)),
        unlocked(line(1, "failed"))._replace(done={"0a" * 6, "b1" * 6}, content={"c2" * 12}),
        locked(line(1, "running", pod="web-0", container="app", shell="ash"), CHANGE),
    ],
)
def test_a_history_is_stored_whole(history):
    text = encode(history)[1]
    assert json.loads(text)["format"] == 3
    assert decode(text, "prod/db") == history


def test_the_last_change_of_each_sort_stays_however_old():
    changes = CHANGE, replace(CHANGE, id="d", action="stop"), replace(CHANGE, id="e")
    folded = locked(*changes, line(1, "failed"), line(2, "failed")).folded(2)
    assert [each.id for each in folded.lines] == ["d", "e", "run-1", "run-2"]
