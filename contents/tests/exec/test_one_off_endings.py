"""What the run step makes of each way in which a one-off pod can end, or fail to."""

import itertools

import pytest

from contents.exec import one_off_command
from contents.record import lock

from ..controllers import controller
from ..kubelet import EVICTED, LOST, NEVER_MADE, PULLING, RUNNING, ended, state
from ..leases import outcomes, rewrite_last_run, store, stored

SHELLS = ["", "none"]
ENDED = "kubernetes-workloads-ended {}\n"
START, END = b"kubernetes-workloads-start\n", b"kubernetes-workloads-end\n"


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("last", "is_evicted", "code", "runs_again"),
    [
        (ended(0), False, 0, False),
        (ended(78), False, 78, True),
        (ended(75), True, 75, True),
        (ended(0), True, 254, False),
        (ended(0) | EVICTED, False, 254, False),
        (ended(143), True, 254, False),
        (ended(131), True, 254, False),
        (ended(131), False, 131, True),
        (ended(0, message=ENDED.format(0)), True, 0, False),
        (ended(137, message=ENDED.format(0)) | EVICTED, True, 0, False),
        (ended(137, message=ENDED.format(3)), True, 3, True),
        (ended(137, reason="OOMKilled"), False, 254, False),
        (ended(255, reason="Unknown"), False, 254, False),
        (state(LOST, has_id=False, earlier=LOST, **EVICTED), False, 254, False),
        (state(LOST, has_id=False, **EVICTED), False, 254, False),
        (RUNNING | {"phase": "Failed"}, True, 254, False),
        (ended(78, message="kubernetes-workloads-never-started\n"), False, 255, True),
        (ended(128, reason="StartError"), False, 255, True),
    ],
)
def test_a_pod_that_was_seen_running(kubelet, backfill, shell, last, is_evicted, code, runs_again):
    kubelet.last, kubelet.is_evicted = last, is_evicted
    assert [backfill(shell=shell, execution=number).code for number in "12"] == [code] * 2
    assert kubelet.made == 1 + runs_again


@pytest.mark.parametrize("last", [RUNNING, ended(0), ended(137)], ids=["no code yet", "0", "137"])
def test_a_passed_deadline_is_named_whatever_the_container_shows(live, kubelet, backfill, last):
    kubelet.last = last | {"phase": "Failed", "reason": "DeadlineExceeded"}
    backfill(shell="none", time_limit=5).assert_failed(254, "time_limit or activeDeadlineSeconds")
    assert stored(live)["runs"][-1]["outcome"] == "killed"


@pytest.mark.parametrize(
    ("first", "when_deleted", "code"),
    [
        (PULLING, NEVER_MADE, 255),
        ({"phase": "Failed", "reason": "OutOfcpu"}, {"phase": "Failed", "reason": "OutOfcpu"}, 255),
        # The Kubernetes Node is cut off, or has been removed. The command may run there.
        (PULLING, None, 254),
        (PULLING, PULLING | {"phase": "Failed"}, 254),
        (PULLING, state(LOST, has_id=False, earlier=LOST, **EVICTED), 254),
    ],
)
def test_only_the_kubelet_can_prove_that_a_command_in_the_spec_never_started(
    kubelet, backfill, monkeypatch, first, when_deleted, code
):
    if not when_deleted:
        monkeypatch.setattr(one_off_command, "STOP_SECONDS", 0)
    kubelet.first, kubelet.when_deleted = first, when_deleted
    assert backfill(shell="none").code == code
    # A pod that is still there keeps the lock, since its command may be running.
    assert (outcomes(kubelet.live) == [("running", None)]) == (not when_deleted)


@pytest.mark.parametrize(("left_behind", "code"), [(PULLING, 0), (RUNNING, 255)])
def test_a_vanished_steps_pod_keeps_the_lock_only_if_it_runs(
    live, kubelet, backfill, monkeypatch, left_behind, code
):
    kubelet.last, kubelet.when_deleted = ended(0), NEVER_MADE
    backfill(shell="none", once_per="key", key="1")
    annotations = live.objects["leases"][0]["metadata"]["annotations"]
    for key, text in annotations.items():
        annotations[key] = text.replace("succeeded", "running")
    kubelet.pod["status"] = left_behind
    kubelet.last, kubelet.on_create = None, lambda: setattr(kubelet, "last", ended(0))
    del kubelet.pod["metadata"]["deletionTimestamp"]

    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    assert backfill(shell="none", once_per="key", key="2", execution="2").code == code


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    "refusal",
    [({"message": "the quota was modified"}, 409), ({"message": "failed calling webhook"}, 500)],
)
def test_a_refusal_that_may_pass_is_tried_again_and_blocks_nothing(
    live, kubelet, backfill, shell, refusal
):
    kubelet.last, kubelet.refusals = ended(0), [refusal] * 50
    backfill(shell=shell).assert_failed(255, refusal[0]["message"])
    assert stored(live)["runs"] == []
    kubelet.refusals = [refusal] * 2
    assert backfill(shell=shell, timeout=60).code == 0
    assert kubelet.made == 1


def test_a_pod_that_may_have_been_made_with_its_command_keeps_the_lock(live, kubelet, backfill):
    kubelet.refusals = [({}, 504)] * 50
    backfill(shell="none").assert_failed(254, "may have been made")
    assert stored(live)["runs"][0]["outcome"] == "running"


def test_a_step_that_has_lost_the_lock_sends_no_command(live, kubelet, backfill):
    def take_the_lock():
        store(live, stored(live) | {"runs": []})
        live.objects["leases"][0]["metadata"]["resourceVersion"] = "theirs"

    kubelet.on_create = take_the_lock
    backfill().assert_failed(255, "another took the lock")
    assert kubelet.received == []
    assert "deletionTimestamp" in kubelet.pod["metadata"]


def test_the_image_is_the_pods_and_counts_as_its_revision(live, kubelet, backfill):
    kubelet.last = ended(0)
    for execution, image in enumerate(["app:2", "app:2", "app:3"]):
        assert backfill(image=image, execution=execution).code == 0
    assert kubelet.made == 2
    assert kubelet.pod["spec"]["containers"][0]["image"] == "app:3"


@pytest.fixture
def leftover(kubelet, backfill):
    """The pod of a run that has succeeded, as if its step had not deleted it."""
    kubelet.last = ended(0)
    backfill()
    del kubelet.pod["metadata"]["deletionTimestamp"]
    return kubelet.pod


def test_a_pod_that_has_lost_its_lease_is_cleared_only_once_it_has_ended_and_its_step_is_silent(
    live, kubelet, backfill, leftover, monkeypatch
):
    live.objects["leases"], leftover["status"] = [], ended(0)
    backfill(execution="2").assert_failed(255, "to record its outcome")
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    leftover["status"] = RUNNING
    backfill(execution="3").assert_failed(255, "which still runs")
    assert kubelet.made == 1
    assert "deletionTimestamp" not in leftover["metadata"]
    leftover["status"] = ended(0)
    assert backfill(execution="4").code == 0
    assert "deletionTimestamp" in leftover["metadata"]


@pytest.mark.parametrize("why", ["its outcome is on record", "it never started"])
def test_a_pod_with_nothing_to_record_is_cleared_at_once(live, backfill, leftover, why):
    if why == "it never started":
        live.objects["leases"] = []
        leftover["status"] = ended(78, message="kubernetes-workloads-never-started\n")
    assert backfill(execution="2", force=True).code == 0
    assert "deletionTimestamp" in leftover["metadata"]


@pytest.mark.parametrize(
    ("codes", "code"), [((0, 0), 0), ((0, 3), 3), ((4, 0), 4), ((3, 137), 254)]
)
def test_each_container_of_a_cron_job_counts(live, kubelet, backfill, codes, code):
    spec = {"containers": [{"name": name, "image": "app:1"} for name in ("app", "upload")]}
    live.add(
        "cronjobs",
        controller("report", selector=None, jobTemplate={"spec": {"template": {"spec": spec}}}),
    )
    reports = [ended(each)["containerStatuses"][0] for each in codes]
    reports[1]["name"] = "upload"
    kubelet.first = {"phase": "Running", "containerStatuses": reports[:1]}
    kubelet.last = {"phase": "Running", "containerStatuses": reports}
    account = {"workload": "prod/cronjob/report", "url": live.url, "token": "t"}
    assert backfill(command="", **account).code == code


def test_a_cron_jobs_revision_outlives_an_upgrade_of_the_cluster(live, kubelet, backfill):
    template = {
        "metadata": {"creationTimestamp": None},
        "spec": {"containers": [{"name": "app", "image": "a:1"}]},
    }
    live.add(
        "cronjobs",
        controller("report", selector=None, jobTemplate={"spec": {"template": template}}),
    )
    kubelet.last = ended(0)
    account = {"workload": "prod/cronjob/report", "url": live.url, "token": "t"}
    backfill(**account)
    # What release 1.1.0 recorded for this template on Kubernetes 1.34, and on 1.33.
    assert stored(live)["runs"][0]["occasion"] == "7d3802717ca92f7e3fe442f4e2ddc610"
    template["metadata"] = {}
    assert "already ran" in backfill(execution="2", **account).stdout
    rewrite_last_run(live, occasion="85847b38b3ab0bc9a3cbfa83c28441bf")
    assert "already ran" in backfill(execution="3", **account).stdout


def log_with(*lines):
    return b"".join(b"2026-01-05T08:00:00.00000000%dZ %s" % each for each in enumerate(lines))


@pytest.mark.parametrize(
    ("lines", "shown", "is_whole"),
    [
        ([START, b"x\n", END], "x\n", True),
        ([START, b"no line break" + END], "no line break", True),
        ([START, END, b"from a child\n"], "from a child\n", True),
        ([b"x\n", END], "x\n", False),
        ([START, b"x\n", b"cut of"], "x\ncut of", False),
    ],
)
def test_a_log_that_has_lost_its_start_or_its_end_gets_a_warning(
    live, kubelet, backfill, lines, shown, is_whole
):
    live.usual_log, kubelet.last = log_with(*lines), ended(0)
    done = backfill()
    assert done.stdout.rstrip("\n") == shown.rstrip("\n")
    assert ("may be missing" not in done.stderr) == is_whole


def test_the_pod_is_told_once_its_log_has_arrived_even_byte_by_byte(live, kubelet, backfill):
    def respond(request):
        if "/attach" in request.path:
            request.upgrade()
            kubelet.received += itertools.islice(request.input(), 2)
            kubelet.last = ended(0)
        elif "follow=true" in request.path:
            request.begin(**{"Transfer-Encoding": "chunked"})
            for byte in log_with(START, b"x\n", END):
                request.wfile.write(b"1\r\n%c\r\n" % byte)
            request.wfile.write(b"0\r\n\r\n")
        else:
            kubelet.respond(request)

    live.server.respond, kubelet.last = respond, RUNNING
    done = backfill()
    assert done[:2] == (0, "x\n")
    assert "missing" not in done.stderr
    assert kubelet.received[1] == b"\n"
