"""The run step in a running pod: where it runs, how often, and what it refuses."""

import json
from pathlib import Path

import pytest

from contents.exec import script
from contents.run.step import main as run
from contents.status.history import main as history

from ..controllers import WEB, controller, deploy, pod_of, replica_set
from ..leases import HISTORY, outcomes, rewrite_last_run, store, stored
from ..pods import at, make_pod

SAMPLE = Path(__file__).parents[1] / "release" / "lease-format-1.json"


def test_it_runs_once_for_each_revision_and_says_who_ran_it(live, migrate):
    assert migrate(job={"url": "https://rd/execution/1"}).stdout == "web-7f4b-0\n"
    again = migrate(execution="2")
    assert again.code == 0
    assert "already ran" in again.stdout
    assert "by ada (https://rd/execution/1)" in again.stdout
    deploy(live, revision="new", number=2)
    assert migrate(execution="3").stdout == "web-new-0\n"
    assert len(live.started) == 2


def test_a_rollback_is_skipped_and_a_workload_made_again_is_not(live, migrate, web_deployment):
    migrate()
    deploy(live, revision="new", number=2)
    live.objects["deployments"] = [controller(number=3)]
    live.objects["replicasets"][0] = replica_set(number=3)
    assert "already ran" in migrate(execution="2").stdout
    live.objects["deployments"][0]["metadata"]["uid"] = "again"
    migrate(execution="3").assert_failed(255, "newest revision")
    live.objects["replicasets"][0]["metadata"]["ownerReferences"][0]["uid"] = "again"
    assert migrate(execution="4").stdout == "web-7f4b-0\n"


def test_a_new_pod_that_is_not_ready_beats_a_ready_old_one(live, migrate, node_of):
    node = node_of(running=True)
    deploy(live, revision="new", number=2)
    live.pods[3:] = [pod_of("starting", revision="new", states={"app": "waiting"}, ready=False)]
    migrate(node=node).assert_failed(255, "at revision new", "the pod starting")
    live.pods[3:] = [pod_of("unready", revision="new", ready=False)]
    assert migrate(node=node).stdout == "unready\n"
    migrate(task="b", wait_for="rollout").assert_failed(255, "0 of 3 pods available")
    assert migrate(task="c", wait_for="Nothing").stdout == "web-7f4b-0\n"


def test_with_wait_for_nothing_the_pods_own_revision_is_recorded(live, migrate):
    deploy(live, revision="new", number=2)
    new, live.pods = live.pods[3:], live.pods[:3]
    assert migrate(wait_for="nothing").stdout == "web-7f4b-0\n"
    live.pods += new
    assert migrate(execution="2").stdout == "web-new-0\n"


def test_an_imitation_does_not_qualify(live, migrate):
    for pod in live.pods:
        pod["metadata"]["ownerReferences"][0]["uid"] = "another"
    migrate().assert_failed(255, f"a running pod of {WEB}")


def test_selectors_image_and_container(live, migrate, node_of):
    live.pods[1:] = [pod_of(n, labels={"role": "primary"}, containers=["app", "db"]) for n in "ab"]
    live.objects["deployments"][0]["spec"]["template"]["spec"]["containers"] += [{"name": "db"}]
    live.objects["replicasets"][0]["spec"]["template"]["spec"]["containers"] += [{"name": "db"}]
    migrate(selector="role=primary", only_one=True).assert_failed(255, "2 pods match: a, b")
    migrate(image="app:2").assert_failed(255, "to get the image app:2", "has app:1")
    migrate(container="x").assert_failed(255, 'no container "x". It has: app, db')
    migrate(task="1", selector="role=primary", container="db")
    migrate(task="2", node=node_of(label_selector="role=primary"), image="app:1")
    assert live.started == ["a/db", "a/app"]


def test_a_failure_stands_for_its_execution_and_is_repeated_by_a_later_one(live, migrate):
    assert migrate(command="exit 7").code == 7
    migrate().assert_failed(7, "failed with exit code 7")
    assert migrate(job={"serverurl": "https://another"}, command="exit 8").code == 8
    migrate().assert_failed(7)
    assert migrate(execution="2").code == 0
    assert len(live.started) == 3


def test_once_per_execution_counts_retries_as_the_first(live, migrate):
    def attempt(execution, first, command):
        job = {"retryinitialexecid": first}
        return migrate(once_per="execution", execution=execution, job=job, command=command).code

    assert [attempt("1", "0", "exit 3"), attempt("2", "1", "true")] == [3, 0]
    assert [attempt("3", "1", "exit 4"), attempt("4", "0", "exit 5")] == [0, 5]


def test_a_key_is_shared_by_the_namespace_on_request(live, migrate, node_of):
    deploy(live, "api")
    api = node_of(label_selector="app=api")
    by_key = {"once_per": "key", "key": "1.4.2"}
    for scope in ("workload", "namespace"):
        migrate(scope=scope, **by_key)
        migrate(scope=scope, node=api, **by_key)
    migrate(scope="namespace", node=api, once_per="key", key="1.4.3")
    assert [name[:3] for name in live.started] == ["web", "api", "web", "api"]


@pytest.mark.parametrize("how", ["killed from outside", "connection lost", "no exit code"])
def test_an_unknown_outcome_needs_force_which_applies_once(live, migrate, how):
    def no_exit_code(request):
        live.start(request)
        request.send_frame(b"\x03{}")

    live.answers = {"connection lost": [live.start], "no exit code": [no_exit_code]}.get(how, [])
    migrate(command="kill -9 $$").assert_failed(254, "unknown", "force")
    migrate(execution="2").assert_failed(254, "web-7f4b-0", "force")
    other = migrate(execution="2", once_per="execution")
    if how == "killed from outside":
        assert other.code == 0
        assert "run before this one" in other.stderr
    else:
        where = "no longer runs in the pod web-7f4b-0 (container app)"
        other.assert_failed(254, where, "kubernetes-workloads mark")
        migrate(execution="2", once_per="execution", force=True).assert_failed(254)
    assert migrate(execution="3", force=True).stdout == "web-7f4b-0\n"
    assert "already ran" in migrate(execution="3", force=True).stdout
    retry = {"execution": "4", "job": {"retryinitialexecid": "3"}}
    assert "already ran" in migrate(force=True, **retry).stdout
    assert migrate(execution="5", force=True).stdout == "web-7f4b-0\n"


def test_what_never_started_blocks_nothing(live, migrate):
    migrate(shell="no-such-sh").assert_failed(255, "no shell")
    live.answers = [lambda request: request.reply({}, 404)]
    migrate(shell="none", command="true").assert_failed(255, "Cannot enter")
    assert migrate(shell="none", command="echo '$HOME' \\\r\n b").stdout == "$HOME b\n"


@pytest.mark.parametrize(("status", "code"), [(502, 254), (504, 254), (429, 255)])
def test_without_a_shell_a_gateways_failure_proves_nothing(live, migrate, status, code):
    live.answers = [lambda request: request.reply({}, status)]
    migrate(shell="none", command="true").assert_failed(code)
    assert migrate(execution="2").code == (0 if code == 255 else 254)


def test_a_shell_that_never_starts_is_given_up_on(live, migrate, monkeypatch):
    monkeypatch.setattr(script, "READY_SECONDS", 0)
    migrate().assert_failed(255, "no shell started")


def test_a_nodes_shell_counts_unless_the_step_has_its_own(migrate, node_of):
    node = node_of(attributes="kube-pod-shell=no-such-sh")
    migrate(node=node).assert_failed(255, "no-such-sh")
    assert migrate(node=node, shell="sh").code == 0


def test_containers_that_a_webhook_has_injected(live, migrate):
    live.pods = [pod_of("a", containers=["sql-proxy", "app"])]
    migrate(task="1", image="app:1")
    migrate(task="2", container="sql-proxy")
    assert live.started == ["a/app", "a/sql-proxy"]


def test_an_argo_rollout_needs_no_template_of_its_own(live, migrate, node_of):
    label, status = "rollouts-pod-template-hash", {"currentPodHash": "abc"}
    live.add("rollouts", controller(status=status, template=None, workloadRef={"name": "web"}))
    live.objects["replicasets"] = [replica_set(revision="abc", label=label)]
    live.pods = [make_pod("a", owner="ReplicaSet/web-abc", labels={"app": "web", label: "abc"})]
    assert migrate(node=node_of()).stdout == "a\n"


@pytest.mark.parametrize(("execution", "code"), [("1", 0), ("2", 255)])
def test_the_timeout_does_not_limit_the_executions_own_command(live, migrate, execution, code):
    migrate()
    done = stored(live)
    store(live, done | {"runs": [done["runs"][0] | {"outcome": "running"}]})
    live.server.requests.clear()

    def end_after_three_looks(request):
        if sum("/leases/" in each.path for each in live.server.requests) > 3:
            store(live, done)
        live.respond(request)

    live.server.respond = end_after_three_looks
    assert migrate(execution=execution).code == code
    assert len(live.started) == 1


def test_a_dry_run_changes_nothing(live, migrate):
    assert migrate(dry_run=True).stdout == "Would run migrate in the pod web-7f4b-0 (app:1).\n"
    assert "one-off pod web-migrate-" in migrate(dry_run=True, place="one-off").stdout
    assert "wait for prod/deployment/web to get" in migrate(dry_run=True, image="app:2").stdout
    assert (live.writes, live.started) == ([], [])


def test_other_kinds_have_no_revision(live, migrate, node_of):
    live.pods = [make_pod("solo")]
    node = node_of()
    migrate(node=node).assert_failed(255, "once_per=key")
    assert migrate(node=node, once_per="key", key="1").stdout == "solo\n"
    migrate(node=node, place="one-off", once_per="execution").assert_failed(255, "no template")


def test_a_node_of_the_official_plugin(live, migrate):
    node = {"default:namespace": "prod", "default:name": "web-7f4b-2"}
    assert migrate(node=node, url=live.url, token="t").stdout == "web-7f4b-0\n"


def test_the_workload_setting_signs_in_only_as_the_project_says(live, migrate, kubeconfig):
    kubeconfig({"home": live.url}, path=".kube/config")
    migrate(workload=WEB).assert_failed(255, "config_file")
    migrate(workload=WEB, env="incluster").assert_failed(255, "config_file")
    assert live.server.requests == []
    assert migrate(workload="Prod/deploy/web", url=live.url, token="own").code == 0
    assert live.tokens == {"own"}


def test_a_node_listed_by_url_needs_the_steps_own_token_for_that_url(live, migrate, node_of):
    key = "kubernetes:token_storage_path=keys/a"
    node = node_of(config_file="", url=live.url, token="source", attributes=key)
    migrate(node=node, url="https://other.test", token="own").assert_failed(255, "give this step")
    assert migrate(node=node, url=live.url, token="own").code == 0
    assert live.tokens == {"own"}


@pytest.mark.parametrize(
    "permission",
    [
        "get deployments",
        "list replicasets",
        "list pods",
        "get leases",
        "create leases",
        "update leases",
    ],
)
def test_a_missing_permission_is_named_before_anything_runs(live, migrate, permission):
    live.forbidden = {permission}
    migrate().assert_failed(255, 'Grant "{}" on "{}"'.format(*permission.split()))
    assert live.started == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"task": " "}, "task: "),
        ({"command": ""}, "command: "),
        ({"once_per": "key"}, "needs a key"),
        ({"once_per": "key", "key": "${option.version}"}, "not replaced"),
        ({"once_per": "key", "key": "v@option.version@"}, "not replaced"),
        ({"key": "1"}, "once_per=key"),
        ({"once_per": "release"}, "revision, image, key, execution"),
        ({"place": "job"}, "pod, one-off"),
        ({"scope": "namespace"}, "key or execution"),
        ({"image": "app:"}, "option blank"),
        ({"workload": "web"}, "NAMESPACE/KIND/NAME"),
        ({"place": "one-off", "selector": "a=b"}, "place=pod"),
        ({"place": "one-off", "wait_for": "rollout"}, "a rollout step"),
        ({"workload": "prod/deploymnet/web"}, "Did you mean deployment?"),
        ({"skip_containers": "a"}, "place=one-off"),
        ({"shell": "none", "command": "echo 'a"}, "closing quotation"),
        ({"shell": "none", "forward_options": True}, "needs a shell"),
    ],
)
def test_bad_input_reaches_no_cluster(live, migrate, settings, cause):
    migrate(**settings).assert_failed(255, cause)
    assert live.server.requests == []


def test_any_task_name_works_and_its_case_does_not_matter(live, migrate):
    names = ["Fix DB_2 / ü!", "修复", "x" * 400, "a.b", "a_b"]
    for name in (*names, " fix  db_2 / Ü!"):
        assert migrate(task=name, command="true\r\ntrue\r\n").code == 0
    assert len(live.started) == len(names)
    for lease in live.objects["leases"]:
        name = lease["metadata"]["name"]
        assert name.replace("-", "").isalnum()
        assert name.isascii()
        assert len(name) < 64


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda record: record | {"format": 4}, "newer release"),
        (lambda record: "", "damaged"),
        (lambda record: json.dumps(record)[:-9], "damaged"),
        (lambda record: record | {"format": "1"}, "damaged"),
        (lambda record: record | {"done": "AAAA"}, "damaged"),
        (lambda record: record | {"done": "AAAA AAAA!"}, "damaged"),
        (lambda record: record | {"done": ["0a"]}, "damaged"),
        (lambda record: record | {"done": [1]}, "damaged"),
        (lambda record: record | {"content": None}, "damaged"),
        (lambda record: record | {"runs": [{}]}, "damaged"),
        (lambda record: record | {"runs": [record["runs"][0] | {"outcome": "ok"}]}, "damaged"),
        (lambda record: record | {"runs": [record["runs"][0] | {"occasion": 1}]}, "damaged"),
        (lambda record: record | {"runs": [record["runs"][0] | {"kind": "other"}]}, "damaged"),
        (lambda record: record | {"runs": [record["runs"][0] | {"kind": []}]}, "damaged"),
        (lambda record: record | {"runs": [None]}, "damaged"),
    ],
)
def test_a_record_that_cannot_be_read_is_left_as_it_is(live, migrate, damage, cause):
    migrate()
    store(live, damage(stored(live)))
    live.server.requests.clear()
    migrate(execution="2", force=True).assert_failed(255, cause)
    assert live.writes == []
    assert len(live.started) == 1


@pytest.mark.parametrize(("link", "kept"), [("", range(200, 201)), ("é" * 300, range(50, 200))])
def test_the_history_keeps_the_newest_runs_that_fit(live, migrate, link, kept):
    migrate()
    record = stored(live)
    runs = [record["runs"][0] | {"id": str(n), "link": link} for n in range(200)]
    store(live, record | {"runs": runs})
    migrate(once_per="key", key="s3cret", command=": c0mmand")
    after = stored(live)["runs"]
    assert len(after) in kept
    assert after[-2]["id"] == "199"
    assert after[-1]["outcome"] == "succeeded"
    lease = json.dumps(live.objects["leases"])
    assert "s3cret" not in lease
    assert "c0mmand" not in lease
    assert len(live.objects["leases"][0]["metadata"]["annotations"][HISTORY]) < 256 * 1024


def test_a_lease_of_format_1_still_counts(live, migrate, terminal):
    live.add("leases", json.loads(SAMPLE.read_text()))
    assert "already ran" in migrate(execution="9").stdout
    migrate(execution="9", once_per="key", key="1.4.2").assert_failed(254, "was killed")
    migrate(execution="3", once_per="execution").assert_failed(7)
    assert terminal(history, "history", WEB).stdout.count("\n") == 4


def test_the_terminal(live, terminal):
    def words(*command, task="a"):
        return terminal(run, "run", WEB, "--task", task, "--", *command)

    assert "No run" in terminal(history, "history", WEB).stderr
    assert words("printf", "%s|", "a b", "$HOME", "--").stdout == "a b|$HOME|--|"
    assert words("echo $HOSTNAME; exit 4", task="b")[:2] == (4, "web-7f4b-0\n")
    rows = [line.split() for line in terminal(history, "history", WEB).stdout.splitlines()]
    assert [row[1:3] for row in rows] == [["TASK", "OUTCOME"], ["a", "succeeded"], ["b", "failed"]]
    assert terminal(history, "history", WEB, "--task", "B").stdout.count("\n") == 2
    terminal(run, "run", "prod/deployment/wbe", "--task", "a", "--", "true").assert_failed(
        255, "There is no prod/deployment/wbe"
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([WEB, "--tsak", "a"], "no flag --tsak. Did you mean --task?"),
        ([WEB, "--once_per", "key"], "Did you mean --once-per?"),
        ([WEB, "--task", "a", "--force", "./manage.py", "migrate"], "The command goes after --."),
        ([WEB, "--task", "a", "--image", "", "--", "true"], "--image is blank"),
        (["prod/cronjob/web", "--task", "a", "--", "true"], "place=one-off"),
        (["prod/cronjob/web", "--task", "a"], "place=one-off"),
    ],
)
def test_slips_in_a_terminal(live, terminal, words, cause):
    terminal(run, "run", *words).assert_failed(255, cause)
    assert live.writes == []


def test_a_switch_may_come_before_the_workload(terminal):
    assert "Would run" in terminal(run, "run", "--dry-run", WEB, "--task", "a", "--", "true").stdout


def test_history_tells_a_wrong_name_from_no_runs_and_passes_over_other_tasks(live, terminal):
    terminal(history, "history", "prod/deployment/wbe").assert_failed(255, "There is no")
    for task in "ab":
        terminal(run, "run", WEB, "--task", task, "--", "true")
    store(live, "a's is damaged")
    assert "succeeded" in terminal(history, "history", WEB, "--task", "b").stdout


@pytest.mark.parametrize("shell", ["", "none"])
@pytest.mark.parametrize(
    ("stop", "code"), [("deleted", 254), ("probe", 254), ("its earlier run's", 0), ("none", 0)]
)
def test_exit_0_in_a_pod_that_is_being_stopped(live, migrate, shell, stop, code):
    about = {"name": "web-7f4b-0", "fieldPath": "spec.containers{app}"}
    killing = {"metadata": {"namespace": "prod"}, "involvedObject": about, "reason": "Killing"}

    def stop_meanwhile(request):
        if stop == "deleted":
            live.pods[0]["metadata"]["deletionTimestamp"] = at(5)
        elif stop != "none":
            when = {"lastTimestamp": at(stop == "probe"), "message": "It failed its probe"}
            live.add("events", killing | when)
        live.run_locally(request)

    live.answers = [stop_meanwhile]
    assert migrate(shell=shell, command="true").code == code
    assert outcomes(live) == [("died" if code else "succeeded", 0)]


@pytest.mark.parametrize(
    ("period", "early", "late", "code"),
    [
        (1, "", "event", 254),
        (1, "", "restart", 254),
        (1, "", "deletion", 0),
        (1, "", "nothing", 0),
        (10, "Liveness probe failed", "event", 254),
        (10, "Readiness probe failed", "restart", 0),
    ],
)
def test_a_probes_verdict_may_come_after_exit_0(live, migrate, period, early, late, code):
    pod, probe = live.pods[0], {"periodSeconds": period, "failureThreshold": 3}
    pod["spec"]["containers"][0]["livenessProbe"] = probe
    about = {"name": "web-7f4b-0", "fieldPath": "spec.containers{app}"}
    event = {"metadata": {"namespace": "prod"}, "involvedObject": about, "lastTimestamp": at(1)}
    live.add("events", event | {"reason": "Unhealthy", "message": early})

    def tell_after_the_first_look(request):
        live.respond(request)
        if "/events?" not in request.path:
            return
        if late in ("event", "deletion"):
            live.add("events", event | {"reason": "Killing"})
        if late == "deletion":
            pod["metadata"]["deletionTimestamp"] = at(5)
        if late == "restart":
            pod["status"]["containerStatuses"][0]["containerID"] = "containerd://next"

    live.server.respond = tell_after_the_first_look
    assert migrate(command="true").code == code
    assert outcomes(live) == [("died" if code else "succeeded", 0)]


def test_what_is_done_stays_done_beside_a_command_that_may_still_run(live, migrate):
    migrate(once_per="key", key="1")
    migrate(once_per="key", key="2")
    rewrite_last_run(live, outcome="disconnected")
    assert "already ran" in migrate(once_per="key", key="1", execution="2").stdout
    migrate(once_per="key", key="1", execution="2", force=True).assert_failed(254)


def test_exit_0_is_no_success_until_the_cluster_has_said_how_its_pod_is(live, migrate):
    def fail_once_the_command_has_run(request):
        if live.started and "/pods?" in request.path and not failed:
            failed.append(request)
            live.pods[0]["metadata"]["deletionTimestamp"] = at(5)
            return request.reply({"message": "not yet"}, 403)
        return live.respond(request)

    failed, live.server.respond = [], fail_once_the_command_has_run
    migrate(command="true", timeout=30).assert_failed(254, "was being stopped")


@pytest.mark.parametrize(("code", "told"), [(129, 254), (130, 254), (1, 1), (255, 255)])
def test_a_signal_in_a_pod_that_is_being_stopped_is_no_plain_failure(live, migrate, code, told):
    def delete_once_the_command_has_run(request):
        if live.started:
            live.pods[0]["metadata"]["deletionTimestamp"] = at(5)
        return live.respond(request)

    live.server.respond = delete_once_the_command_has_run
    assert migrate(command=f"exit {code}").code == told


def test_with_no_shell_a_program_that_cannot_start_blocks_nothing(live, migrate):
    def refuse(request):
        request.upgrade()
        said = "OCI runtime exec failed: unable to start container process: permission denied"
        request.send_frame(b"\x03" + json.dumps({"status": "Failure", "message": said}).encode())

    live.answers = [refuse]
    migrate(shell="none", command="true").assert_failed(255, "permission denied")
    assert outcomes(live) == []
    assert migrate(shell="none", command="true").code == 0
