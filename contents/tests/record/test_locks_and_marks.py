"""One lock for several tasks and workloads, once for each image, and marks."""

import json
import re
import shlex

import pytest

from contents.record import lock
from contents.record.decision import Work
from contents.record.format import decode, encode
from contents.rollout.step import main as rollout
from contents.run.mark import main as mark
from contents.status.history import main as history

from ..controllers import WEB, deploy
from ..leases import LOCKED, rewrite_last_run, store, stored
from ..scripts import RELEASE

DIES = "kill -9 $$"


def test_a_task_runs_once_for_its_lock_and_image(live, migrate, worker):
    assert migrate(**LOCKED).stdout == "web-7f4b-0\n"
    assert (
        "already ran for this image"
        in migrate(node=worker, **LOCKED | {"lock": " Orders-DB"}).stdout
    )
    deploy(live, revision="restarted")
    live.objects["deployments"][-1]["metadata"]["uid"] = "restored"
    assert "already ran" in migrate(execution="2", **LOCKED).stdout
    assert migrate(node=worker, task="seed", **LOCKED).stdout == "worker-7f4b-0\n"
    assert migrate(node=worker, **LOCKED | {"lock": "other-db"}).stdout == "worker-7f4b-0\n"
    deploy(live, revision="new", number=2)
    assert migrate(**LOCKED).stdout == "web-new-0\n"
    assert len(live.started) == 4


def test_with_an_image_no_pod_with_old_code_will_do(live, migrate):
    deploy(live, revision="new", number=2)
    del live.pods[3:]
    for settings in ({"once_per": "image"}, {"once_per": "key", "key": "2", "image": "app:2"}):
        migrate(wait_for="nothing", **settings).assert_failed(255, "of the image app:2")


@pytest.mark.parametrize(
    ("stored_as", "is_the_same"),
    [
        ("mirror.test:5000/hub/team/app:1", True),
        ("team/app:1@sha256:0a", True),
        ("team/app:10", False),
        ("registry.test/orders/team/app:1", False),
        ("other-team/app:1", False),
    ],
)
def test_an_image_that_a_webhook_has_rewritten(live, migrate, stored_as, is_the_same):
    for kind in ("deployments", "replicasets"):
        live.objects[kind][0]["spec"]["template"]["spec"]["containers"][0]["image"] = stored_as
    assert migrate(image="registry.test/team/app:1", **LOCKED).code == (0 if is_the_same else 255)
    is_pinned = "@" in stored_as
    assert ("already ran" in migrate(execution="2", **LOCKED).stdout) == (
        is_the_same and not is_pinned
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"scope": "namespace"}, "Set once_per to image"),
        ({"place": "one-off", "image": "app:latest"}, "does not tell"),
        (LOCKED | {"scope": "namespace"}, "scope=namespace"),
        *(
            (LOCKED | {"image": name}, "does not tell")
            for name in ("app", "app:latest", "r.test:5000/app")
        ),
    ],
)
def test_what_would_not_run_once_is_refused(live, migrate, settings, cause):
    migrate(**settings).assert_failed(255, cause)
    assert live.writes == []


def test_an_unknown_outcome_stops_everything_until_the_printed_mark(live, migrate, step, terminal):
    migrate(task="done", **LOCKED)
    migrate(command=DIES, **LOCKED).assert_failed(254)
    for task in ("migrate", "done", "other"):
        for dry_run in (True, False):
            (stopped := migrate(execution="2", task=task, dry_run=dry_run, **LOCKED)).assert_failed(
                254
            )
    restart = {"action": "restart", "wait": False, "lock": "orders-db"}
    step(rollout, **restart).assert_failed(254, "changed nothing")
    assert live.objects["deployments"][0]["metadata"]["resourceVersion"] == "0"

    # Force lets one step past, and not the execution that made the trouble.
    migrate(task="other", force=True, **LOCKED).assert_failed(254)
    assert migrate(execution="3", task="other", force=True, **LOCKED).code == 0
    forced = step(rollout, execution="3", force=True, **restart)
    assert forced.code == 0
    assert "has an unknown outcome" in forced.stderr
    migrate(execution="4", task="done", **LOCKED).assert_failed(254)

    before = stored(live)["runs"]
    [words] = re.findall("kubernetes-workloads (mark .* succeeded .*)", stopped.stderr)
    assert terminal(mark, *shlex.split(words)).code == 0
    assert "as was marked" in migrate(execution="5", **LOCKED).stdout
    assert stored(live)["runs"][:-1] == before
    assert len(live.started) == 3
    assert "succeeded (marked)" in terminal(history, "history", WEB).stdout


@pytest.mark.parametrize(("command", "code"), [("true", 0), ("exit 3", 0), (DIES, 254)])
def test_a_forced_run_replaces_the_unknown_outcome(migrate, command, code):
    migrate(command=DIES, **LOCKED)
    migrate(execution="2", command=command, force=True, **LOCKED)
    assert migrate(execution="3", task="other", **LOCKED).code == code


@pytest.mark.parametrize(
    "naming", [{}, LOCKED, {"once_per": "key", "key": "1", "scope": "namespace"}]
)
def test_a_mark_by_the_run_steps_settings_needs_no_pod(live, migrate, step, node_of, naming):
    pods, live.pods, said = live.pods, [], {"task": "migrate", "reason": "by hand"}
    assert step(mark, outcome="succeeded", **said, **naming).code == 0
    live.pods = pods
    assert "by ada: by hand" in migrate(**naming).stdout
    # Each node of an execution marks, and then runs.
    for name in "ab":
        assert (
            step(mark, node_of() | {"name": name}, "2", outcome="failed", **said, **naming).code
            == 0
        )
        assert migrate(execution="2", **naming).code == 0
    assert len(live.started) == 1
    assert len(stored(live)["runs"]) == 3
    # A later step of the first node is no repeat.
    step(mark, node_of() | {"name": "a"}, "2", outcome="failed", **said, **naming)
    assert migrate(execution="3", **naming).stdout == "web-7f4b-0\n"


def test_a_mark_that_is_unclear_changes_nothing(live, migrate, step):
    for number, task in enumerate("ab"):
        migrate(task=task)
        rewrite_last_run(live, number, id=f"abc{number}")
    live.server.requests.clear()
    good = {"run": "abc0", "outcome": "failed", "reason": "why"}
    step(mark, **good | {"reason": " "}).assert_failed(255, "reason: ")
    step(mark, **good | {"outcome": ""}).assert_failed(255, "outcome: ")
    step(mark, **good | {"run": ""}).assert_failed(255, "by its id")
    step(mark, **good | {"run": "f"}).assert_failed(255, "No run")
    step(mark, **good | {"run": "ABC"}).assert_failed(255, "abc0 (a), abc1 (b)")
    assert live.writes == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"once_per": "image"}),
        ({"once_per": "key", "key": "1"}, {"once_per": "image"}),
        ({"once_per": "key", "key": "1", "scope": "namespace"}, {"once_per": "key", "key": "1"}),
    ],
)
def test_adding_a_lock_repeats_nothing_and_runs_beside_nothing(live, migrate, before, after):
    migrate(**before)
    assert "already ran" in migrate(execution="2", lock="db", **after).stdout
    rewrite_last_run(live, outcome="killed")
    migrate(execution="2", lock="db", **after).assert_failed(254)
    rewrite_last_run(live, outcome="running")
    migrate(execution="2", lock="db", once_per="key", key="2").assert_failed(
        255, "the lock that migrate took"
    )
    assert len(live.started) == 1


def test_a_rebuilt_server_repeats_numbers_but_no_uuid(live, migrate):
    def attempt(number, uuid, first="0", **settings):
        job = {"executionuuid": uuid, "retryinitialexecid": first}
        return migrate(once_per="execution", execution=number, job=job, **settings).code

    assert [attempt("1", "a"), attempt("1", "a"), attempt("2", "b", "1")] == [0, 0, 0]
    assert [
        attempt("1", "c", command="exit 3"),
        attempt("2", "d", "1"),
        attempt("3", "e", "1"),
    ] == [3, 0, 0]
    assert len(live.started) == 3


def test_format_1_becomes_format_3_at_the_next_write_and_loses_nothing(live, migrate, terminal):
    def shown():
        return json.loads(terminal(history, "history", WEB, "-o", "json").stdout)

    live.add("leases", json.loads((RELEASE / "lease-format-1.json").read_text()))
    before, runs = shown(), stored(live)["runs"]
    migrate(once_per="key", key="2", note="ticket ${x} é")
    assert stored(live)["format"] == 3
    assert shown()[:-1] == before
    assert shown()[-1]["note"] == "ticket ${x} é"
    blanks = {"one_off": False, "exit_code": None, "seconds": None}
    assert [blanks | each for each in stored(live)["runs"][:-1]] == runs


def test_a_lease_of_format_2_still_counts(live, migrate):
    live.add("leases", json.loads((RELEASE / "lease-format-2.json").read_text()))
    assert "already ran" in migrate(execution="9", **LOCKED).stdout
    assert "long ago" in migrate(lock="orders-db", once_per="key", key="old").stdout
    assert "as was marked" in migrate(lock="orders-db", once_per="key", key="marked").stdout
    assert migrate(task="new", **LOCKED).code == 0
    assert "long ago" in migrate(lock="orders-db", once_per="key", key="old").stdout


def test_a_lease_of_format_3_still_counts(live, migrate):
    live.add("leases", json.loads((RELEASE / "lease-format-3.json").read_text()))
    assert "long ago" in migrate(lock="orders-db", once_per="key", key="old").stdout
    for digest, code in (("sha256:0a", 0), ("sha256:0b", 255)):
        live.pods[0]["status"]["containerStatuses"][0]["imageID"] = digest
        assert migrate(execution="9", **LOCKED).code == code
    assert live.started == []


def test_what_is_done_or_unknown_outlasts_any_number_of_failures(live, migrate):
    for key, command in (("done", "true"), ("undone", "true"), ("lost", DIES)):
        migrate(once_per="key", key=key, command=command)
    migrate(once_per="key", key="undone", command="false", force=True, execution="2")
    migrate(once_per="key", key="bad", command="false")
    record = stored(live)
    store(
        live,
        record
        | {"runs": record["runs"] + [record["runs"][-1] | {"id": str(n)} for n in range(300)]},
    )
    migrate(once_per="key", key="new")
    assert len(stored(live)["runs"]) == 202
    assert "already ran" in migrate(once_per="key", key="done", execution="3").stdout
    migrate(once_per="key", key="lost", execution="3").assert_failed(254)
    assert migrate(once_per="key", key="undone", execution="3").stdout == "web-7f4b-0\n"


@pytest.mark.parametrize("lock", ["", "db"])
def test_25_000_keys_are_remembered_and_then_a_step_is_refused(live, migrate, step, lock):
    job = {"url": "https://rundeck.example/project/operations/execution/show/123456"}
    job |= {"serverurl": "https://rundeck.example", "executionuuid": "u" * 36}
    by_key = {"lock": lock, "once_per": "key", "execution": "2", "timeout": 60}
    migrate(key="first", job=job, note="release 1.4.2", **by_key)

    def with_keys(numbers):
        record = stored(live)
        keys = [Work.for_key("migrate", str(number)).fingerprints[0] for number in numbers]
        more = [record["runs"][0] | {"id": key[:16], "occasion": key} for key in keys]
        return record | {"runs": [*record["runs"], *more]}

    # No Lease can hold so many lines, so they are folded as each step would have done.
    store(live, json.loads(encode(decode(json.dumps(with_keys(range(24_998))), "lease"))[1]))
    assert migrate(key="the 25,000th", **by_key)[:2] == (0, "web-7f4b-0\n")
    store(live, with_keys(range(25_000, 25_300)))
    assert migrate(key="the last", **by_key).code == 0
    migrate(key="too many", **by_key).assert_failed(255, "is full", "25,000")
    said = {"task": "migrate", "outcome": "succeeded", "reason": "why"}
    step(mark, key="too many", **said, **by_key).assert_failed(255, "is full")
    assert len(json.dumps(stored(live), separators=",:")) < 256 * 1000
    for key in ("first", "0", "12345", "24997", "25299", "the last"):
        assert "already ran" in migrate(key=key, **by_key).stdout
    assert len(live.started) == 3


def test_a_rollout_takes_its_turn_and_leaves_a_line(live, migrate, step, terminal, web_deployment):
    migrate(**LOCKED)
    rewrite_last_run(live, outcome="running")
    change = {"action": "set-image", "image": "app:2", "wait": False, "timeout": 0.1}
    step(rollout, lock="orders-db", **change).assert_failed(255, "the lock that migrate took")
    assert web_deployment["metadata"]["resourceVersion"] == "0"
    rewrite_last_run(live, outcome="succeeded")
    assert step(rollout, lock="orders-db", note="v2", **change).code == 0
    line = json.loads(
        terminal(history, "history", WEB, "--lock", "orders-db", "-o", "json").stdout
    )[-1]
    assert [line[key] for key in ("kind", "outcome", "image", "note")] == [
        "rollout",
        "succeeded",
        "app:2",
        "v2",
    ]


@pytest.mark.parametrize("recorded", ["app", "app:latest", "app:main"])
def test_a_run_on_a_tag_never_counts_for_a_digest(live, migrate, recorded):
    migrate()
    rewrite_last_run(live, image=recorded)
    pinned = f"{recorded}@sha256:0a"
    assert "already ran" not in migrate(dry_run=True, image=pinned, **LOCKED).stdout


@pytest.mark.parametrize("naming", [{}, {"once_per": "key", "key": "1"}])
@pytest.mark.parametrize(
    ("command", "outcome", "starts"), [("true", "failed", 2), ("false", "succeeded", 1)]
)
def test_a_mark_from_before_the_lock_counts(live, migrate, step, naming, command, outcome, starts):
    migrate(command=command, **naming)
    step(mark, task="migrate", outcome=outcome, reason="why", **naming)
    assert migrate(execution="2", **LOCKED).code == 0
    assert len(live.started) == starts


def test_a_failure_from_before_the_lock_never_undoes_a_success_under_it(live, migrate):
    by_key = {"once_per": "key", "key": "1"}
    migrate(command="false", **by_key)
    migrate(execution="2", lock="db", **by_key)
    [run] = stored(live, 1)["runs"]
    store(
        live,
        stored(live, 1)
        | {"runs": [run, *(run | {"id": str(n), "occasion": "x"} for n in range(200))]},
        1,
    )
    migrate(lock="db", once_per="key", key="2")
    assert "long ago" in migrate(execution="3", lock="db", **by_key).stdout


def test_a_mark_does_not_wait_for_a_run_of_other_work(live, migrate, step):
    migrate(once_per="key", key="1")
    rewrite_last_run(live, outcome="running")
    other = {"task": "migrate", "once_per": "key", "key": "0", "timeout": 0.1}
    assert step(mark, outcome="succeeded", reason="why", **other).code == 0
    assert [run["outcome"] for run in stored(live)["runs"]] == ["running", "succeeded"]


def test_a_mark_of_an_old_run_does_not_overrule_a_newer_outcome(live, migrate, step):
    migrate(command=DIES)
    migrate(force=True, execution="2")
    old, new = (run["id"] for run in stored(live)["runs"])
    said = {"outcome": "failed", "reason": "why"}
    step(mark, run=old, **said).assert_failed(255, f"outcome, succeeded, in the run {new[:8]}")
    assert step(mark, run=new, **said).code == 0


def test_a_run_that_is_being_repeated_under_a_lock_cannot_be_marked(live, migrate, step):
    migrate(command=DIES)
    migrate(execution="2", force=True, **LOCKED)
    rewrite_last_run(live, 1, outcome="running")
    run = stored(live)["runs"][0]["id"]
    step(mark, run=run, outcome="failed", reason="why").assert_failed(255, "running again")


def test_a_misspelt_lock_or_image_does_not_pass_unseen(migrate, step):
    firsts = [migrate(**LOCKED | {"lock": name}).stderr for name in ("db", "db", "bd")]
    assert ["first use of the lock" in each for each in firsts] == [True, False, True]
    again = {"task": "migrate", "lock": "db", "once_per": "image", "outcome": "failed"}
    misspelt, right = (step(mark, **again, image=i, reason="r") for i in ("ap:1", "app:1"))
    misspelt.assert_failed(255, "No run of migrate")
    assert (right.code, right.stderr) == (0, "")


@pytest.mark.parametrize("outcome", ["died", "failed"])
def test_a_mark_that_leaves_out_the_lock_takes_it(live, migrate, step, outcome):
    migrate(**LOCKED)
    rewrite_last_run(live, outcome=outcome)
    assert step(mark, task="migrate", outcome="succeeded", reason="why").code == 0
    assert "already ran" in migrate(execution="2", **LOCKED).stdout
    assert len(live.objects["leases"]) == 1
    assert len(live.started) == 1


def test_an_unknown_outcome_from_before_the_lock_is_warned_of_until_it_is_settled(migrate):
    by_key = {"once_per": "key", "lock": "db"}
    migrate(once_per="key", key="1", command=DIES)
    assert "has an unknown outcome" in migrate(execution="2", key="2", **by_key).stderr
    assert migrate(execution="3", key="1", force=True, **by_key).code == 0
    assert "unknown" not in migrate(execution="4", key="3", **by_key).stderr


def test_a_forced_failure_under_a_lock_outlasts_a_success_from_before_it(live, migrate):
    by_key = {"once_per": "key", "key": "1"}
    migrate(**by_key)
    migrate(execution="2", lock="db", force=True, command="false", **by_key)
    [run] = stored(live, 1)["runs"]
    others = [run | {"id": str(n), "occasion": "x", "settles": ""} for n in range(200)]
    store(live, stored(live, 1) | {"runs": [run, *others]}, 1)
    migrate(lock="db", once_per="key", key="2")
    assert migrate(execution="3", lock="db", **by_key).stdout == "web-7f4b-0\n"


@pytest.mark.parametrize(
    ("command", "outcome", "starts"), [("true", "failed", 2), ("false", "succeeded", 1)]
)
def test_a_mark_of_an_executions_run_counts_for_its_retry(
    live, migrate, step, command, outcome, starts
):
    migrate(once_per="execution", command=command)
    step(mark, execution="5", run=stored(live)["runs"][0]["id"], outcome=outcome, reason="why")
    retry = migrate(once_per="execution", execution="2", job={"retryinitialexecid": "1"})
    assert retry.code == 0
    assert len(live.started) == starts


@pytest.mark.parametrize(
    ("fate", "kinds"), [("made", ["rollout", "run"]), ("lost", ["run"]), ("deleted", ["run"])]
)
def test_a_silent_rollouts_line_stays_only_if_its_change_arrived(
    live, migrate, step, monkeypatch, fate, kinds
):
    step(rollout, action="restart", wait=False, lock="orders-db")
    other = {"lost": {"id": "0" * 16}, "deleted": {"workload": "prod/deployment/gone"}}
    rewrite_last_run(live, outcome="running", **other.get(fate, {}))
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    assert migrate(once_per="key", key="1", lock="orders-db", wait_for="nothing").code == 0
    lines = [(each.get("kind", "run"), each["outcome"]) for each in stored(live)["runs"]]
    assert lines == [(kind, "succeeded") for kind in kinds]


@pytest.mark.parametrize("outcome", ["running", "killed"])
def test_a_mark_that_says_neither_succeeded_nor_failed_is_damage(live, migrate, step, outcome):
    step(mark, task="migrate", outcome="succeeded", reason="why")
    rewrite_last_run(live, outcome=outcome)
    migrate().assert_failed(255, "is damaged")
