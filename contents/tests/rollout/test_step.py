"""The rollout step changes a workload once, or says that it has not."""

import pytest

from contents.rollout.step import main as rollout

from ..controllers import deploy, pod_of

SCALE = {"action": "scale", "wait": False}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"action": "scale", "replicas": " "}, "scale needs a number"),
        ({"action": "scale", "replicas": "-1"}, "not a whole number"),
        ({"action": "scale", "replicas": "${option.n}"}, "not replaced"),
        ({"action": "set-image", "image": ""}, "set-image needs one"),
        ({"action": "set-image", "image": "app:"}, "Is an option blank?"),
        ({"action": "set image", "image": "a", "container": "x"}, "It has: app"),
        ({"image": "app:2"}, "only with action=set-image"),
        ({"replicas": "0"}, "only with action=scale"),
        ({"action": "redo"}, "wait, restart, set-image, scale"),
        ({"action": "undo"}, "no earlier revision"),
    ],
)
def test_bad_input_changes_nothing(live, step, settings, cause):
    step(rollout, **settings).assert_failed(255, cause)
    assert live.writes == []


def test_each_step_of_a_job_changes_the_workload_once(
    live, step, source, kubeconfig, web_deployment
):
    sizes = []
    for node in source(config_file=kubeconfig({"test": live.url})).nodes:
        for replicas in (0, 3, 0, 5):
            assert step(rollout, node, replicas=replicas, **SCALE).code == 0
            sizes.append(web_deployment["spec"]["replicas"])
    assert sizes == [0, 3, 0, *[5] * 9]
    step(rollout, execution="2", replicas=0, **SCALE)
    assert web_deployment["spec"]["replicas"] == 0


@pytest.mark.parametrize("takes_effect", [True, False])
def test_a_restart_whose_reply_is_lost_happens_once(live, step, web_deployment, takes_effect):
    def lose_the_first_reply(request):
        if request.command == "PATCH" and len(live.writes) == 1:
            request.reply = lambda *_: None
            if not takes_effect:
                return
        live.respond(request)

    live.server.respond = lose_the_first_reply
    assert step(rollout, action="restart", wait=False)[:2] == (
        0,
        "Restarted prod/deployment/web.\n",
    )
    assert web_deployment["metadata"]["resourceVersion"] == "1"


@pytest.mark.parametrize("permission", ["patch deployments", "list replicasets", "list pods"])
def test_a_missing_permission_is_met_before_the_change(live, step, web_deployment, permission):
    live.forbidden = {permission}
    step(rollout, action="restart").assert_failed(255, '"{}" on "{}"'.format(*permission.split()))
    assert web_deployment["metadata"]["resourceVersion"] == "0"


@pytest.mark.parametrize(("deleting", "code"), [(True, 1), (False, 0)])
def test_an_old_pod_that_has_ended_counts_only_while_it_is_deleted(live, step, deleting, code):
    live.pods += [pod_of("old", phase="Failed", deleting=deleting, ready=False)]
    assert step(rollout, timeout=0.01).code == code


def test_the_exit_code_says_whether_anything_changed(live, step):
    def after_the_patch(event):
        def respond(request):
            live.respond(request)
            if request.command == "PATCH":
                event()

        live.server.respond = respond

    def set_image(execution):
        return step(rollout, execution=execution, action="set-image", image="app:9", timeout=0.1)

    assert set_image("1").code == 1
    after_the_patch(lambda: deploy(live, revision="theirs", number=2))
    overridden = set_image("2")
    assert overridden.code == 1
    assert "Someone else" in overridden.stderr
    live.objects["deployments"][0]["spec"]["paused"] = True
    set_image("3").assert_failed(255, "paused")
    after_the_patch(lambda: live.forbidden.add("get deployments"))
    assert step(rollout, action="scale", replicas=1).code == 254
