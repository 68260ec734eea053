"""A name that counts as done may stand for other content by now."""

import json
import re
import shlex

import pytest

from contents.run.mark import main as mark
from contents.status.step import main as status

from ..controllers import cron_job, deploy, job, label
from ..kubelet import RUNNING, ended
from ..leases import bury, store, stored
from ..pods import at, make_pod

A, B, C = (f"sha256:{letter * 64}" for letter in "abc")


def pull(pods, digest, form="registry.test/app@{}"):
    for pod in pods:
        pod["status"]["containerStatuses"][0]["imageID"] = form.format(digest)


def printed_mark(refused):
    """The words of the mark command in a step's message."""
    [printed] = re.findall("kubernetes-workloads (mark .*)", refused.stderr)
    return shlex.split(printed)


def always_pull(live):
    for each in (*live.objects["deployments"], *live.objects["replicasets"]):
        each["spec"]["template"]["spec"]["containers"][0]["imagePullPolicy"] = "Always"


@pytest.fixture
def migrated(live, migrate):
    label(live, "web", lock="db")
    pull(live.pods, A)
    assert migrate().code == 0


@pytest.fixture
def state(terminal, node_of):
    def shown():
        words = ("status", "--task=migrate", "-o", "json")
        rows = (terminal(status, *words), terminal(status, *words, "prod/deploy/web"))
        [only] = {json.loads(each.stdout)[0]["state"] for each in rows}
        assert node_of(include_tasks=True)["tasks:migrate"] == only
        return only

    return shown


@pytest.mark.parametrize("form", ["{}", "docker://{}", "docker-pullable://r.test:5000/a/b@{}"])
def test_each_runtimes_spelling_of_one_digest(live, migrate, migrated, form):
    pull(live.pods, A, form)
    assert "already ran" in migrate().stdout
    assert stored(live)["runs"][0]["digest"] == A


@pytest.mark.parametrize("is_folded", [False, True])
def test_other_content_neither_skips_nor_runs(live, migrate, migrated, state, is_folded):
    if is_folded:
        # A later line for the workload lets the first one go.
        migrate(once_per="key", key="later")
        bury(live)
        migrate(task="folding")
        assert "long ago" in migrate(execution="2").stdout
    started = len(live.started)
    pull(live.pods[2:], B)
    for dry_run in (False, True):
        migrate(dry_run=dry_run).assert_failed(255, B, "force", "once_per=revision")
    assert len(live.started) == started
    assert is_folded or state() == "pending"
    assert migrate(force=True, execution="3").stdout == "web-7f4b-2\n"
    assert "already ran" in migrate(execution="4").stdout
    assert state() == "done"
    pull(live.pods, C)
    migrate().assert_failed(255, C)


@pytest.mark.parametrize("is_typed", [False, True])
def test_after_a_mark_both_count_and_no_third(live, migrate, migrated, terminal, step, is_typed):
    pull(live.pods[1:], B)
    printed = printed_mark(migrate())
    if is_typed:
        assert step(mark, task="migrate", outcome="succeeded", reason="same").code == 0
    else:
        assert terminal(mark, *printed).code == 0
    assert "already ran" in migrate().stdout
    assert len(live.started) == 1
    pull(live.pods, C)
    migrate().assert_failed(255, C)


@pytest.mark.parametrize(
    "settings",
    [
        {"once_per": "image"},
        {"once_per": "image", "scope": "namespace"},
        {"lock": "db"},
        {"lock": "db", "task": "two words"},
    ],
)
def test_the_printed_mark_goes_to_the_record_that_the_step_reads(live, migrate, terminal, settings):
    pull(live.pods, A)
    migrate(**settings)
    pull(live.pods, B)
    marked = terminal(mark, *printed_mark(migrate(**settings)))
    assert marked.code == 0, marked.stderr
    assert len(live.objects["leases"]) == 1
    assert "already ran" in migrate(**settings).stdout


def test_the_printed_mark_covers_only_the_content_that_was_shown(live, migrate, migrated, terminal):
    pull(live.pods, B)
    printed = printed_mark(migrate())
    pull(live.pods, C)
    terminal(mark, *printed)
    migrate().assert_failed(255, C)
    pull(live.pods, B)
    assert "already ran" in migrate().stdout


def test_the_printed_mark_names_a_lock_that_is_not_the_labels(live, migrate, migrated, terminal):
    migrate(lock="second", force=True, execution="2")
    pull(live.pods, B)
    terminal(mark, *printed_mark(migrate(lock="second")))
    assert "already ran" in migrate(lock="second").stdout
    migrate(lock="db").assert_failed(255, B)


def test_the_printed_mark_for_a_one_off_image_that_stands_for_a_revision(
    live, migrate, kubelet, terminal
):
    ahead = {"place": "one-off", "image": "app:2", "timeout": 30}
    kubelet.last = ended(0)
    pull([{"status": kubelet.last}], A)
    migrate(**ahead)
    always_pull(live)
    pulled = {"name": "kubernetes-workloads-pull", "imageID": B}
    kubelet.first = RUNNING | {"initContainerStatuses": [pulled]}
    marked = terminal(mark, *printed_mark(migrate(execution="2", **ahead)))
    assert marked.code == 0, marked.stderr
    assert "already ran" in migrate(execution="3", **ahead).stdout
    assert len(kubelet.received) == 1


def test_status_and_the_step_agree_on_a_job_that_was_made_by_hand(live, migrate, terminal, node_of):
    live.add("cronjobs", cron_job())
    live.add("jobs", job("by-hand", "batch/v1/CronJob/report"))
    live.pods = [make_pod("by-hand", owner="batch/v1/Job/by-hand")]
    pull(live.pods, A)
    on_the_cron_job = {"node": node_of(), "once_per": "image"}
    assert migrate(**on_the_cron_job).code == 0
    pull(live.pods, B)
    migrate(**on_the_cron_job).assert_failed(255, B)
    assert " pending " in terminal(status, "status").stdout
    assert " pending " in terminal(status, "status", "prod/cronjob/report").stdout
    assert node_of(include_tasks=True)["tasks:migrate"] == "pending"


def test_content_that_ran_under_another_name_counts(live, migrate, migrated, state):
    deploy(live, revision="two", number=2)
    pull(live.pods[3:], B)
    assert migrate().code == 0
    live.pods, live.objects["replicasets"] = [], []
    deploy(live, revision="three")
    label(live, "web", lock="db")
    pull(live.pods, B)
    assert "already ran" in migrate().stdout
    assert state() == "done"


def test_content_in_which_it_only_failed_does_not(live, migrate):
    pull(live.pods, A)
    migrate(lock="db", command="false")
    pull(live.pods, B)
    migrate(lock="db", execution="2")
    pull(live.pods, A)
    migrate(lock="db", execution="3").assert_failed(255, A, B)


@pytest.mark.parametrize("is_folded", [False, True])
def test_a_failed_mark_undoes_the_run_in_every_content(live, migrate, migrated, step, is_folded):
    pull(live.pods, B)
    migrate(force=True, execution="2")
    step(mark, task="migrate", outcome="failed", reason="restored")
    pull(live.pods, A)
    assert migrate(execution="3").stdout == "web-7f4b-0\n"
    if is_folded:
        bury(live)
        migrate(task="folding")
    assert "already ran" in migrate(execution="4").stdout
    pull(live.pods, B)
    migrate(execution="4").assert_failed(255, B)


def test_a_sidecar_that_a_webhook_puts_first_hides_nothing(live, migrate, migrated, state):
    pull(live.pods, B)
    for pod in live.pods:
        pod["spec"]["containers"].insert(0, {"name": "agent", "image": "agent:1"})
    migrate().assert_failed(255, B)
    assert state() == "pending"


def test_the_printed_mark_is_for_the_steps_container(live, migrate, terminal, state):
    for each in (*live.objects["deployments"], *live.objects["replicasets"]):
        each["spec"]["template"]["spec"]["containers"].insert(0, {"name": "web", "image": "web:1"})
    named = {"lock": "db", "container": "app"}
    pull(live.pods, A)
    migrate(**named)
    pull(live.pods, B)
    assert terminal(mark, *printed_mark(migrate(**named))).stderr == ""
    assert migrate(**named).code == 0
    assert state() == "done"


def test_a_line_with_no_digest_counts_by_its_name(live, migrate, migrated, state):
    record = stored(live)
    del record["runs"][0]["digest"]
    store(live, record)
    pull(live.pods, B)
    assert "already ran" in migrate().stdout
    assert state() == "done"


def test_in_a_rollout_the_old_pods_do_not_count(live, migrate, state):
    pull(live.pods, A)
    deploy(live, revision="new")
    live.objects["replicasets"].pop(0)
    pull(live.pods[3:], B)
    for pod in live.pods[3:]:
        pod["metadata"]["creationTimestamp"] = at(5)
    migrate(lock="db")
    assert "already ran" in migrate(lock="db").stdout
    assert state() == "done"


def test_with_always_a_step_waits_for_what_a_rollout_pulls(live, migrate, migrated):
    live.objects["replicasets"] = []
    deploy(live, revision="new")
    assert "already ran" in migrate().stdout
    migrate(wait_for="rollout").assert_failed(255, "to show which content")
    always_pull(live)
    migrate().assert_failed(255, "to show which content app:1 has now")
    assert "already ran" in migrate(wait_for="nothing").stdout
    live.objects["deployments"][0]["spec"]["replicas"] = 0
    assert "already ran" in migrate().stdout


@pytest.mark.parametrize(
    ("image", "is_always", "asks"),
    [
        ("app:2", False, False),
        ("app:2", True, True),
        ("mirror.test/app:2", False, True),
        (f"app:2@{A}", True, False),
    ],
)
def test_a_one_off_step_asks_only_where_a_pull_could_differ(
    live, migrate, kubelet, image, is_always, asks
):
    ahead = {"lock": "db", "place": "one-off"}
    kubelet.last = ended(0)
    pull([{"status": kubelet.last}], A)
    assert migrate(image=image.removeprefix("mirror.test/"), **ahead).code == 0
    if is_always:
        always_pull(live)
    pulled = {"name": "kubernetes-workloads-pull", "imageID": B}
    kubelet.first = RUNNING | {"initContainerStatuses": [pulled]}
    again = migrate(image=image, execution="2", timeout=30, **ahead)
    assert again.code == (255 if asks else 0), again.stderr
    assert kubelet.made == (2 if asks else 1)
    assert len(kubelet.received) == 1
    assert "deletionTimestamp" in kubelet.pod["metadata"]
