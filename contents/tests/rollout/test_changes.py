"""What each action of the rollout step changes. How a cluster then behaves is shown in e2e/."""

import copy
from functools import partial

import pytest

from contents.rollout.step import main as rollout

from ..controllers import controller, cron_job, deploy

NO_WAIT = {"wait": False}


@pytest.fixture
def by_name(live, step):
    return lambda name, **settings: step(
        rollout, workload=f"prod/{name}", url=live.url, token="t", **settings
    )


def containers(made):
    spec = made["spec"]["template"]["spec"]
    return {
        c["name"]: c["image"] for key in ("initContainers", "containers") for c in spec.get(key, ())
    }


@pytest.mark.parametrize(
    ("container", "changed", "warning"),
    [
        ("", ["app"], "leaves assets on app:1"),
        ("*", ["assets", "app"], ""),
        ("proxy", ["proxy"], ""),
    ],
)
def test_which_containers_get_the_image(step, web_deployment, container, changed, warning):
    spec = web_deployment["spec"]["template"]["spec"]
    spec["containers"] += [{"name": "proxy", "image": "proxy:1"}]
    spec["initContainers"] = [{"name": "assets", "image": "app:1"}]
    done = step(
        rollout, action="set-image", image="app:2", container=container, print_data=True, **NO_WAIT
    )
    assert [
        name for name, image in containers(web_deployment).items() if image == "app:2"
    ] == changed
    assert f"Set the image of {', '.join(sorted(changed))} in prod/deployment/web" in done.stdout
    assert warning in done.stderr
    assert bool(done.stderr) == bool(warning)
    assert (
        f"\nRUNDECK:DATA:previous_image={'proxy' if container == 'proxy' else 'app'}:1\n"
        in done.stdout
    )


def test_a_change_that_races_with_another_is_worked_out_again(live, step, web_deployment):
    def add_a_container_first(request):
        if request.command == "PATCH" and len(live.writes) == 1:
            web_deployment["spec"]["template"]["spec"]["containers"] += [
                {"name": "b", "image": "b:1"}
            ]
            web_deployment["metadata"]["resourceVersion"] = "theirs"
        live.respond(request)

    live.server.respond = add_a_container_first
    assert step(rollout, action="set-image", image="app:2", **NO_WAIT).code == 0
    assert containers(web_deployment) == {"app": "app:2", "b": "b:1"}


def test_undo_takes_away_what_the_last_change_added(live, step, web_deployment):
    before, newest = copy.deepcopy(web_deployment["spec"]), deploy(live, revision="new", number=2)
    for made in (newest, live.objects["replicasets"][-1]):
        made["spec"]["template"]["metadata"]["annotations"] = {"added": "1"}
    assert step(rollout, action="undo", **NO_WAIT).code == 0
    assert newest["spec"] == before


@pytest.mark.parametrize("is_changed_since", [False, True])
def test_undo_on_failure_fails_on_every_node_and_spares_anothers_change(
    live, step, source, kubeconfig, web_deployment, is_changed_since
):
    def change_it_too(request):
        live.respond(request)
        if request.command == "PATCH" and is_changed_since:
            web_deployment["spec"]["template"]["spec"]["hostname"] = "theirs"

    live.server.respond = change_it_too
    for node in source(config_file=kubeconfig({"test": live.url})).nodes[:2]:
        assert (
            step(
                rollout, node, action="set-image", image="app:9", undo_on_failure=True, timeout=0.1
            ).code
            == 1
        )
    assert containers(web_deployment) == {"app": "app:9" if is_changed_since else "app:1"}


def test_start_undoes_only_a_stop(step, web_deployment):
    sizes, actions = [], ["start", "stop", "stop", "start", "stop", 0, "start", "stop", "start"]
    for execution, action in enumerate(actions):
        given = {"action": action} if action else {"action": "scale", "replicas": 0}
        assert step(rollout, execution=execution, **given, **NO_WAIT).code == 0
        sizes.append(web_deployment["spec"]["replicas"])
    assert sizes == [3, 0, 0, 3, 0, 0, 0, 0, 0]


def test_stop_waits_for_the_pods_and_for_a_cron_jobs_jobs(live, step, by_name):
    assert step(rollout, action="stop", timeout=0.1).code == 1
    live.pods = []
    assert step(rollout, execution="2", action="stop").code == 0
    [cron] = live.add("cronjobs", cron_job(status={"active": [{"name": "j-1"}]}))
    report = partial(by_name, "cronjob/report", timeout=0.1)
    waiting = report(action="stop")
    assert waiting.code == 1
    assert "j-1" in waiting.stderr
    assert cron["spec"]["suspend"] is True
    assert report(action="start").code == 0
    assert cron["spec"]["suspend"] is False
    report(action="undo").assert_failed(255, "does not apply to a CronJob")


@pytest.mark.parametrize("last_by", ["a third node", "a pod made since"])
def test_scaling_down_up_and_down_again_from_other_nodes(
    live, step, source, kubeconfig, web_deployment, last_by
):
    nodes = source(config_file=kubeconfig({"test": live.url})).nodes
    if last_by == "a pod made since":
        nodes = [nodes[0], nodes[0], nodes[1] | {"default:started_at": "2100-01-01 00:00:00"}]
    for node, replicas in zip(nodes, (0, 3, 0), strict=True):
        step(rollout, node, action="scale", replicas=replicas, **NO_WAIT)
    assert web_deployment["spec"]["replicas"] == 0


def test_helm_is_left_the_owner_of_its_fields(step, web_deployment):
    helm, metadata = {"manager": "helm", "operation": "Apply"}, web_deployment["metadata"]
    metadata["managedFields"] = [helm, {"manager": "kubernetes-workloads", "operation": "Update"}]
    metadata["annotations"]["meta.helm.sh/release-name"] = "shop"
    assert "put its own value back" in step(rollout, action="scale", replicas=1, **NO_WAIT).stderr
    assert metadata["managedFields"] == [helm]


def test_a_node_that_comes_after_the_whole_job_stops_and_starts_it_again(
    live, step, source, kubeconfig, web_deployment
):
    first, second, _ = source(config_file=kubeconfig({"test": live.url})).nodes
    for action in ("stop", "start"):
        step(rollout, first, action=action, **NO_WAIT)
    for action, replicas in (("stop", 0), ("start", 3)):
        assert step(rollout, second, action=action, **NO_WAIT).code == 0
        assert web_deployment["spec"]["replicas"] == replicas


def test_a_second_restart_from_a_new_pods_node_is_done_once(live, step, source, kubeconfig):
    first, second, third = source(config_file=kubeconfig({"test": live.url})).nodes

    def restart(node, began="2026-01-01T00:00:00Z"):
        node = node | {"default:started_at": began}
        return step(rollout, node, action="restart", **NO_WAIT).stdout

    assert "Restarted" in restart(first)
    assert "makes no restart, because another node" in restart(second)
    annotations = live.objects["deployments"][0]["metadata"]["annotations"]
    receipt = annotations["kubernetes-workloads/changes"].rpartition(".")[0]
    annotations["kubernetes-workloads/changes"] = f"{receipt}.1767225600"
    new_pods = "2026-01-01T00:00:09Z"
    assert ["Restarted" in restart(each, new_pods) for each in (second, third)] == [True, False]


def test_a_node_that_comes_after_an_undo_fails_as_the_first_did(live, step, source, kubeconfig):
    first, second, _ = source(config_file=kubeconfig({"test": live.url})).nodes
    for image in ("app:9", "app:1"):
        step(rollout, first, action="set-image", image=image, **NO_WAIT)
    late = step(rollout, second, action="set-image", image="app:9")
    assert late.code == 1
    assert "has since set the image" in late.stderr


@pytest.mark.parametrize(
    ("settings", "code", "words"),
    [
        ({"action": "restart"}, 1, "back to its previous template"),
        ({"action": "set-image", "image": "app:2"}, 1, "has since set the image"),
        ({"action": "scale", "replicas": 1, "container": "absent"}, 0, "since been scaled to 3"),
    ],
)
def test_a_change_that_someone_takes_back_has_not_rolled_out(
    live, step, web_deployment, settings, code, words
):
    spec = copy.deepcopy(web_deployment["spec"])

    def take_it_back(request):
        if request.command == "GET":
            web_deployment["spec"] = copy.deepcopy(spec)
        live.respond(request)

    live.server.respond = take_it_back
    ended = step(rollout, **settings)
    assert ended.code == code
    assert words in ended.stderr
    assert "rolled out" not in ended.stdout


@pytest.mark.parametrize(
    ("image", "changes", "left"), [("theirs:1", 2, "theirs:1"), ("mirror.test/app:2", 1, "app:1")]
)
def test_after_a_lost_reply_only_our_own_change_is_undone(
    live, step, web_deployment, image, changes, left
):
    def lose_the_reply(request):
        if request.command == "PATCH" and len(live.writes) == 1:
            request.reply = lambda *_: None
            live.respond(request)
            web_deployment["spec"]["template"]["spec"]["containers"][0]["image"] = image
            web_deployment["metadata"]["generation"] += changes
        else:
            live.respond(request)

    live.server.respond = lose_the_reply
    ended = step(rollout, action="set-image", image="app:2", undo_on_failure=True, timeout=3)
    assert ended.code == 1
    assert containers(web_deployment) == {"app": left}


def test_starting_what_others_have_stopped_says_that_it_has_no_pods(live, step, web_deployment):
    live.pods, web_deployment["spec"]["replicas"] = [], 0
    web_deployment["status"] = {"observedGeneration": 1}
    ended = step(rollout, action="start")
    assert ended.code == 0
    assert "has no pods" in ended.stderr
    assert "rolled" not in ended.stdout


def test_an_argo_rollout_that_takes_its_selector_from_another_workload(
    live, by_name, web_deployment
):
    status = web_deployment["status"] | {"currentPodHash": "7f4b"}
    live.add("rollouts", controller(status=status, template=None, selector=None))
    assert by_name("rollout/web", timeout=1).code == 0


CLAIMS = [{"metadata": {"name": "data"}}]


@pytest.mark.parametrize(
    ("when_scaled", "claims", "settings", "left"),
    [
        ("Delete", CLAIMS, {"action": "stop"}, 3),
        ("Delete", CLAIMS, {"action": "stop", "lock": "db", "force": True}, 3),
        ("Delete", CLAIMS, {"action": "scale", "replicas": 0}, 3),
        ("Delete", CLAIMS, {"action": "scale", "replicas": 2}, 2),
        ("Delete", None, {"action": "stop"}, 0),
        ("Retain", CLAIMS, {"action": "stop"}, 0),
    ],
)
def test_a_stateful_set_is_not_paused_at_the_cost_of_its_data(
    live, by_name, when_scaled, claims, settings, left
):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenScaled": when_scaled}}
    [db] = live.add("statefulsets", controller("db", volumeClaimTemplates=claims, **policy))
    before, ended = copy.deepcopy(db), by_name("sts/db", **settings, **NO_WAIT)
    assert db["spec"]["replicas"] == left
    assert ended.code == (255 if left == 3 else 0)
    if left == 3:
        assert db == before
        assert "whenScaled: Delete" in ended.stderr


@pytest.mark.parametrize("settings", [{}, {"lock": "db", "undo_on_failure": True}])
def test_a_cron_job_gets_the_image_in_its_job_template(live, by_name, settings):
    [cron] = live.add("cronjobs", cron_job(status={"active": [{"name": "j-1"}]}))
    done = by_name("cj/report", action="set-image", image="app:2", print_data=True, **settings)
    assert done.code == 0
    assert containers(cron["spec"]["jobTemplate"]) == {"app": "app:2"}
    assert "template" not in cron["spec"]
    assert "previous_image=app:1\n" in done.stdout


@pytest.mark.parametrize("earlier", ["version 1", None])
def test_undo_gives_a_deployment_its_earlier_change_cause(live, step, web_deployment, earlier):
    cause, newest = "kubernetes.io/change-cause", deploy(live, revision="new", number=2)
    newest["metadata"]["annotations"] |= {cause: "version 2", "own": "kept"}
    live.objects["replicasets"][0]["metadata"]["annotations"] |= {cause: earlier} if earlier else {}
    assert step(rollout, action="undo", **NO_WAIT).code == 0
    assert [*map(newest["metadata"]["annotations"].get, (cause, "own"))] == [earlier, "kept"]


@pytest.mark.parametrize("name", ["deploy/web", "cj/report"])
def test_start_warns_if_something_else_was_first(live, by_name, web_deployment, name):
    [made] = live.add("cronjobs", cron_job()) if name == "cj/report" else [web_deployment]
    assert by_name(name, action="stop", **NO_WAIT).code == 0
    made["spec"] |= {"replicas": 1, "suspend": False}
    late = by_name(name, execution="2", action="start", **NO_WAIT)
    assert late.code == 0
    assert "Something else has already started" in late.stderr
    assert made["spec"]["replicas"] == 1
    assert made["metadata"]["labels"] == {}
