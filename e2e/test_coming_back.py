"""A command outlives its connection and its step. Runs are counted by the marks that they leave.

The cases of a test run side by side, each as a task of its own, since each waits for long.
"""

import contextlib
import json
import os
import signal
import subprocess
import time
from functools import partial

import pytest

from contents.tests.scripts import command_line, step_environment
from contents.text import read_time

from .kube import BASH, BUSYBOX, MARKS, eventually
from .steps import start, terminal, through, until_marked

PLACES = ["pod", "one-off"]


@pytest.fixture
def web(new_namespace):
    return deployed(new_namespace())


def deployed(shop, grace=1, **details):
    shop.allow("run-once", "one-off")
    manifest = shop.workload("web", 1, **details)
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = grace
    shop.deploy(manifest)
    return shop


def begin(shop, task, key="1", ending="exit 7", **settings):
    """Its command goes on once the test has marked end-TASK."""
    command = f"echo in-{task}-{key} >>{MARKS}; echo up; {until_marked(f'end-{task}')}; "
    command += f"echo down; echo out-{task}-{key} >>{MARKS}; {ending}"
    usual = {"task": task, "once_per": "key", "key": key, "command": command}
    return start("run", shop, "deployment/web", **usual | settings)


def runs(shop, task):
    marks = (mark.replace(f"-{task}-", " ") for mark in shop.marks() if f"-{task}-" in mark)
    return ", ".join(marks)


def recorded(shop):
    found = terminal(shop, "history", f"{shop.name}/deploy/web", "-o", "json").stdout
    return sorted((run["task"], run["outcome"], run["exit_code"]) for run in json.loads(found))


def up(*steps):
    for step in steps:
        step.prints("up")
    return steps


def left_in_the_pod(shop):
    return shop.shell("deployment/web", "ls -A /dev/shm")


@pytest.mark.parametrize(("trouble", "seconds"), [("outage", 3), ("outage", 45), ("freeze", 80)])
def test_through_a_broken_link_it_runs_once_and_keeps_its_turn(web, relay, trouble, seconds):
    line = relay(web.cluster.url)
    first = up(*(begin(web, place, place=place, **through(line, web)) for place in PLACES))
    with getattr(line, trouble)():
        second = [begin(web, place, "2", "true", place=place) for place in PLACES]
        forced = [begin(web, place, place=place, force=True) for place in PLACES]
        for step in (*second, *forced):
            step.says("Waiting for the lock")
        time.sleep(seconds)
        assert [runs(web, place) for place in PLACES] == ["in 1"] * 2
    # A forced step has stood in for each owner meanwhile, and would clear its output away.
    eventually(lambda: ", by " not in web.kubectl("get", "leases"))
    web.mark("end-pod end-one-off")
    assert [step.finish()[:2] for step in first] == [(7, "down\n")] * 2
    assert [step.finish().code for step in (*forced, *second)] == [7, 7, 0, 0]
    assert [runs(web, place) for place in PLACES] == ["in 1, out 1, in 2, out 2"] * 2
    outcomes = [("failed", 7), ("succeeded", 0)]
    assert recorded(web) == [(place, *each) for place in sorted(PLACES) for each in outcomes]


def test_a_frozen_link_does_not_freeze_a_command_that_has_much_to_say(web, relay):
    line, flood = relay(web.cluster.url), "dd if=/dev/zero bs=1M count=60 2>/dev/null"
    command = f"echo up; {until_marked('go')}; {flood}; echo last; echo through >>{MARKS}; exit 7"
    [step] = up(begin(web, "t", command=command, **through(line, web)))
    with line.freeze():
        web.mark("go")
        eventually(lambda: "through" in web.marks())
    ended = step.finish()
    assert ended.code == 7
    assert ended.stdout[-5:] == "last\n"
    assert "may be missing" in ended.stderr


@pytest.mark.parametrize("image", [BUSYBOX, BASH])
def test_a_command_that_empties_dev_shm_and_then_has_much_to_say(new_namespace, image):
    web = deployed(new_namespace(), image=image)
    command = f"echo in-t-1 >>{MARKS}; rm -rf /dev/shm/*; head -c 10000000 /dev/zero"
    ended = begin(web, "t", command=command, shell="sh").finish()
    assert ended.code == 0, ended.stderr
    assert len(ended.stdout) == 10_000_000
    assert runs(web, "t") == "in 1"
    assert recorded(web) == [("t", "succeeded", 0)]


@pytest.mark.own_clusters
@pytest.mark.xdist_group("spare")
def test_through_a_restart_of_the_api_server(spare_cluster, new_namespace):
    web = deployed(new_namespace(spare_cluster))
    first = up(*(begin(web, place, place=place) for place in PLACES))
    second = [begin(web, place, "2", "true", place=place) for place in PLACES]
    for step in second:
        step.says("Waiting for the lock")
    spare_cluster.restart_api_server()
    web.mark("end-pod end-one-off")
    assert [step.finish()[:2] for step in first] == [(7, "down\n")] * 2
    assert [step.finish().code for step in second] == [0, 0]
    assert [runs(web, place) for place in PLACES] == ["in 1, out 1, in 2, out 2"] * 2
    assert [outcome for _, *outcome in recorded(web)] == [["failed", 7], ["succeeded", 0]] * 2


def test_after_a_kill_of_the_step_the_next_ends_as_the_command_does(web):
    for step in up(*(begin(web, place, place=place) for place in PLACES)):
        step.kill()
    web.allow("status")
    eventually(lambda: terminal(web, "status", "-n", web.name).stdout.count("silent since 20") == 2)
    again = [begin(web, place, place=place) for place in PLACES]
    second = [begin(web, place, "2", "true", place=place) for place in PLACES]
    for step in again:
        step.says("Following it")
    web.mark("end-pod end-one-off")
    assert [step.finish()[:2] for step in again] == [(7, "up\ndown\n")] * 2
    assert [step.finish().code for step in second] == [0, 0]
    assert [runs(web, place) for place in PLACES] == ["in 1, out 1, in 2, out 2"] * 2
    assert [outcome for _, *outcome in recorded(web)] == [["failed", 7], ["succeeded", 0]] * 2
    assert left_in_the_pod(web) == ""


def test_another_key_tells_of_a_failure_that_nobody_saw_and_its_owner_of_lost_lines(web):
    frozen = up(*(begin(web, place, place=place) for place in PLACES))
    for step in frozen:
        step.process.send_signal(signal.SIGSTOP)
    web.mark("end-pod end-one-off")
    for other in [begin(web, place, "2", "true", place=place) for place in PLACES]:
        ended = other.finish()
        assert ended.code == 0
        assert "failed with exit code 7" in ended.stderr
        assert "last lines:\n  up\n  down" in ended.stderr
    for step in frozen:
        step.process.send_signal(signal.SIGCONT)
        ended = step.finish()
        assert ended.code == 7
        assert ended.stdout == "down\n" or "may be missing" in ended.stderr


@pytest.mark.parametrize("place", PLACES)
def test_a_step_that_stalls_after_recording_its_start_never_starts(web, relay, place):
    web.allow("status")
    line, is_recorded = relay(web.cluster.url), partial(web.has_on_record, "running")
    # The reply that confirms the write is held back, so the step cannot have sent its command.
    line.holds_replies_when = is_recorded
    stalled = begin(web, "t", place=place, **through(line, web))
    eventually(is_recorded)
    stalled.process.send_signal(signal.SIGSTOP)
    line.holds_replies_when = lambda: False
    web.mark("end-t")
    assert begin(web, "t", ending="true", place=place).finish().code == 0
    stalled.process.send_signal(signal.SIGCONT)
    assert stalled.finish().code in (0, 255)
    assert runs(web, "t") == "in 1, out 1"
    assert recorded(web) == [("t", "succeeded", 0)]


def test_cancelling_a_duplicate_leaves_the_command_to_an_owner_that_is_back(web, relay):
    line = relay(web.cluster.url)
    owners = up(*(begin(web, place, place=place, **through(line, web)) for place in PLACES))
    with line.outage():
        duplicates = [begin(web, place, place=place) for place in PLACES]
        for step in duplicates:
            step.says("Following it")
    for step in duplicates:
        step.process.terminate()
    assert [step.finish().code for step in duplicates] == [143] * 2
    web.mark("end-pod end-one-off")
    assert [step.finish()[:2] for step in owners] == [(7, "down\n")] * 2


def test_the_timeout_never_ends_a_one_off_pod_that_has_started(web, relay):
    line, settings = relay(web.cluster.url), {"place": "one-off", "timeout": 70}
    step = begin(web, "t", **settings, **through(line, web))
    eventually(lambda: runs(web, "t"))
    with line.outage():
        time.sleep(71)
    web.mark("end-t")
    assert step.finish()[:2] == (7, "up\ndown\n")


def test_a_time_limit_ends_the_command_even_if_its_step_is_gone(web):
    endless = {"command": "echo up; trap '' TERM; sleep 999", "time_limit": "4s"}
    watched = [begin(web, place, place=place, **endless) for place in PLACES]
    for step in up(*(begin(web, f"gone {place}", place=place, **endless) for place in PLACES)):
        step.kill()
    in_spec = begin(web, "spec", place="one-off", shell="none", command="sleep 999", time_limit=70)
    for step in (*watched, in_spec):
        ended = step.finish()
        assert ended.code == 254
        assert "time_limit" in ended.stderr
    for step in [begin(web, f"gone {place}", place=place) for place in PLACES]:
        assert step.finish().code == 254
    assert [outcome for _, outcome, _ in recorded(web)] == ["killed"] * 5
    assert "sleep 999" not in web.shell("deployment/web", "ps")


def ended_pods(shop):
    return [pod for pod in shop.pods() if pod["status"]["phase"] in ("Succeeded", "Failed")]


def test_a_one_off_pod_waits_for_its_step_to_read_the_end_but_not_for_ever(web):
    shells = {"busybox": {}, "dash": {"image": BASH, "shell": "sh"}}
    shells["bash"] = {"image": BASH, "shell": "bash"}
    frozen = up(*(begin(web, name, place="one-off", **shells[name]) for name in shells))
    for step in frozen:
        step.process.send_signal(signal.SIGSTOP)
    marked = int(time.time())
    web.mark(" ".join(f"end-{name}" for name in shells))
    eventually(lambda: len(ended_pods(web)) == 3)
    for pod in ended_pods(web):
        ending = pod["status"]["containerStatuses"][0]["state"]["terminated"]
        assert read_time(ending["finishedAt"]).timestamp() >= marked + 10
    for step in frozen:
        step.process.send_signal(signal.SIGCONT)
        ended = step.finish()
        assert ended[:2] == (7, "down\n")
        assert "missing" not in ended.stderr


def test_a_time_limit_does_not_count_that_wait(web):
    slower = "rm /bin/sleep; echo 'busybox sleep 25' >/bin/sleep; chmod +x /bin/sleep"
    # Nobody reads this yet, which keeps the step from the end of the log.
    flood = f"yes {'x' * 999} | head -n 999 || true"
    step = begin(web, "t", place="one-off", command=f"sleep 1; {flood}; {slower}", time_limit=20)
    eventually(lambda: ended_pods(web))
    assert step.finish().code == 0


def test_a_kill_gives_the_pods_grace_period_even_across_a_cut(new_namespace, relay):
    web = deployed(new_namespace(), grace=60)
    line, frees = relay(web.cluster.url), f"sleep 8; echo freed >>{MARKS}; exit 1"
    command = f"trap '{frees}' TERM; echo up; while :; do sleep 0.1; done"
    direct = [begin(web, place, place=place, command=command) for place in PLACES]
    cut_off = [begin(web, p + "2", place=p, command=command, **through(line, web)) for p in PLACES]
    up(*direct, *cut_off)
    with line.outage():
        for step in (*direct, *cut_off):
            step.process.terminate()
            step.says("kubernetes-workloads mark")
    assert [step.finish().code for step in (*direct, *cut_off)] == [143] * 4
    assert web.marks() == ["freed"] * 4


def test_a_probe_that_restarts_the_container_is_named(new_namespace):
    probe = {"exec": {"command": ["sh", "-c", "! test -e /tmp/sick"]}, "periodSeconds": 1}
    probe |= {"failureThreshold": 1, "timeoutSeconds": 30}
    # The grace period lets the kubelet's events arrive before the container ends.
    web = deployed(new_namespace(), grace=20, livenessProbe=probe)
    ended = begin(web, "t", command="touch /tmp/sick; sleep 999").finish()
    ended.assert_failed(254, "Liveness probe failed", "place=one-off")
    assert "memory" not in ended.stderr


@pytest.mark.parametrize("shell", ["busybox", "dash", "bash"])
def test_each_shell_as_a_user_on_a_read_only_root(new_namespace, relay, shell):
    locked = {"securityContext": {"runAsUser": 1000, "readOnlyRootFilesystem": True}}
    web = deployed(new_namespace(), **locked, **({} if shell == "busybox" else {"image": BASH}))
    line, chosen = relay(web.cluster.url), {"shell": "bash" if shell == "bash" else "sh"}
    command = f"echo up; {until_marked('go')}; echo gap; cat; {until_marked('on')}; exit 7 # s3cret"
    given = {"input": "fed\n", "variables": "PW=s3cret", "command": command}
    [step] = up(begin(web, "t", **given, **chosen, **through(line, web)))
    kept = web.shell("deployment/web", "cd /dev/shm; stat -c %a * */*; cat */*")
    assert set(kept.split()[:3]) == {"700", "600"}
    assert "s3cret" not in kept
    assert "fed" not in kept
    with line.outage():
        web.mark("go")
    step.prints("gap")
    web.mark("on")
    ended = step.finish()
    assert ended[:2] == (7, "fed\n")
    assert "missing" not in ended.stderr
    assert left_in_the_pod(web) == ""


def test_with_nowhere_to_write_a_cut_leaves_the_outcome_unknown(new_namespace, relay):
    sealed = {"name": "sealed", "mountPath": "/dev/shm", "readOnly": True}
    web = deployed(
        new_namespace(),
        securityContext={"readOnlyRootFilesystem": True},
        volumes=[{"name": "sealed", "emptyDir": {}}],
        volumeMounts=[sealed],
    )
    assert begin(web, "a", command="echo fine; exit 3").finish()[:2] == (3, "fine\n")
    begin(web, "b", input="x").finish().assert_failed(255, "no /dev/shm or /tmp")
    line = relay(web.cluster.url)
    [step] = up(begin(web, "c", **through(line, web)))
    line.cut()
    step.finish().assert_failed(254, "may still be running")
    up(begin(web, "d"))[0].kill()
    other = begin(web, "d", key="2")
    other.says("its step is silent, but its command runs")
    web.mark("end-d")
    assert other.finish().code == 254
    assert runs(web, "d") == "in 1, out 1"


@pytest.mark.parametrize("place", PLACES)
def test_trouble_with_stdout_changes_no_outcome(web, place):
    def begin_into(stdout, task, command):
        settings = {"workload": f"{web.name}/deploy/web", "config_file": web.cluster.config_file}
        settings |= {"task": task, "command": command, "place": place}
        environment = step_environment({}, settings)
        return subprocess.Popen(command_line("workload-run.py"), env=environment, stdout=stdout)

    with open("/dev/full", "w") as full:
        assert [begin_into(full, "full", "seq 99999").wait() for _ in "12"] == [0, 0]
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    slow = begin_into(writer, "slow", f"echo slow >>{MARKS}; seq 99999")
    os.close(writer)
    eventually(lambda: "slow" in web.marks())
    with open(reader) as pipe:
        assert pipe.read().count("\n") >= 99999
        assert slow.wait() == 0

    blocked = begin_into(subprocess.PIPE, "blocked", f"seq 20000; echo full >>{MARKS}; sleep 999")
    eventually(lambda: "full" in web.marks())
    blocked.terminate()
    with contextlib.closing(blocked.stdout):
        assert blocked.wait() == 143
    outcomes = [outcome for _, outcome, _ in recorded(web)]
    assert outcomes == ["killed", "succeeded", "succeeded"]
