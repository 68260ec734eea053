"""A command outlives its connection and its step. The scripts run here under the local shells."""

import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from contents.exec.live_connection import MessageReader, runner_program
from contents.exec.script import Launch
from contents.record import lock
from contents.run.mark import main as mark

from ..leases import outcomes, rewrite_last_run, stored
from ..pods import at
from ..scripts import command_line, step_environment

SHELLS = [name for name in ("sh", "bash") if shutil.which(name)]


def gated(before="echo up", after="exit 7"):
    return f"echo ran >>runs; {before}; until [ -e go ]; do sleep 0.05; done; {after}"


def until(check):
    while not check():
        time.sleep(0.02)


def hang_up(live):
    for request in live.server.requests:
        if "/exec" in request.path and request.connection.fileno() >= 0:
            request.connection.shutdown(socket.SHUT_RDWR)


def folder_of(live):
    return Path("/dev/shm", f"kubernetes-workloads-{stored(live)['runs'][0]['id']}")


@pytest.fixture
def begin(live, web_deployment, node_of):
    """A run step as a process of its own, once its command has printed "up"."""
    node, started = node_of(), []

    def start(command, **settings):
        settings = {"task": "migrate", "once_per": "key", "key": "1", "command": command} | settings
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        environment = step_environment(node, settings)
        started.append(subprocess.Popen(command_line("workload-run.py"), env=environment, **pipes))
        until(lambda: started[-1].stdout.readline() in (b"up\n", b""))
        return started[-1]

    yield start
    (live.folder / "go").touch()
    for process in started:
        process.kill()


@pytest.fixture
def later(migrate, monkeypatch):
    """A step for which any holder has been silent for long enough."""
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0)
    return lambda **settings: migrate(**{"once_per": "key", "key": "1"} | settings)


@pytest.mark.parametrize("shell", SHELLS)
def test_after_a_cut_the_step_has_the_true_exit_code_and_each_byte_once(live, begin, shell):
    step = begin(gated(after="echo out; echo err >&2; exit 7"), shell=shell)
    hang_up(live)
    assert b"Connecting again" in step.stdout.readline()
    (live.folder / "go").touch()
    stdout, stderr = step.communicate()
    assert step.returncode == 7
    assert stdout == b"out\n"
    assert stderr.startswith(b"err\n")
    assert outcomes(live) == [("failed", 7)]
    assert not folder_of(live).exists()
    assert b"missing" not in stderr


def test_a_kill_after_a_cut_still_ends_the_command(live, begin):
    step = begin(gated())
    hang_up(live)
    assert b"Connecting again" in step.stdout.readline()
    step.terminate()
    assert step.wait() == 143
    assert outcomes(live) == [("killed", None)]


def test_a_step_that_cannot_come_back_leaves_the_lock_to_the_command(live, begin, later):
    step = begin(gated(), timeout=0.1)
    live.forbidden = {"get pods/exec"}
    hang_up(live)
    assert step.wait() == 254
    assert outcomes(live) == [("running", None)]
    later(key="2").assert_failed(255, '"pods/exec"')
    live.forbidden = set()
    later(key="2").assert_failed(255, "its command runs in the pod")
    (live.folder / "go").touch()
    assert later(force=True).code == 7
    assert outcomes(live) == [("failed", 7)]
    assert (live.folder / "runs").read_text() == "ran\n"


@pytest.mark.parametrize("lines", [200_000, 2_000_000])
def test_the_next_step_shows_the_end_of_a_long_output_and_says_that_it_is_not_all(
    live, begin, later, lines
):
    begin(gated(after=f"seq {lines} >all; cat all")).kill()
    (live.folder / "go").touch()
    until(lambda: "ended" in (folder_of(live) / "notes").read_text())
    assert sum(file.stat().st_size for file in folder_of(live).iterdir()) < 1_000_000
    done = later()
    assert "".join(f"{n}\n" for n in range(1, lines + 1)).endswith(done.stdout)
    assert done.code == 0
    assert len(done.stdout) >= 65536
    assert "may be missing" in done.stderr


def test_another_key_records_and_tells_what_nobody_saw(live, begin, later):
    begin(gated(after="echo oops; exit 3")).kill()
    (live.folder / "go").touch()
    other = later(key="2", timeout=60)
    assert other.code == 0
    assert outcomes(live) == [("failed", 3), ("succeeded", 0)]
    assert "failed with exit code 3. Its last lines:\n  up\n  oops" in other.stderr


@pytest.mark.parametrize(("code", "outcome"), [(0, "died"), (143, "died"), (7, "failed")])
def test_an_end_that_is_found_after_a_restart_may_be_its_doing(live, begin, later, code, outcome):
    begin(gated(after=f"exit {code}")).kill()
    (live.folder / "go").touch()
    until(lambda: "ended" in (folder_of(live) / "notes").read_text())
    restarted = {"containerID": "containerd://next", "state": {"running": {"startedAt": at(9)}}}
    live.pods[0]["status"]["containerStatuses"][0] |= restarted
    assert later().code == (254 if outcome == "died" else 7)
    assert outcomes(live) == [(outcome, code)]


@pytest.mark.parametrize("how", ["its processes", "its pod", "its folder"])
def test_a_command_that_is_gone_is_unknown_and_can_be_marked(live, begin, later, step, how):
    begin(gated()).kill()
    run = {"run": stored(live)["runs"][0]["id"][:6], "outcome": "failed", "reason": "checked"}
    step(mark, **run).assert_failed(255, "still running")
    os.killpg(int((folder_of(live) / "notes").read_text().split()[0]), signal.SIGKILL)
    if how == "its pod":
        del live.pods[0]
    if how == "its folder":
        shutil.rmtree(folder_of(live))
    assert step(mark, **run).code == 0
    assert later(execution="2").code == 0
    assert outcomes(live)[0] == ("vanished" if how == "its folder" else "died", None)
    shutil.rmtree(folder_of(live), ignore_errors=True)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize("deleted", ["folder", "notes"])
def test_a_command_that_has_deleted_its_traces_keeps_the_lock(live, begin, later, shell, deleted):
    begin(gated(), shell=shell).kill()
    shutil.rmtree(folder_of(live)) if deleted == "folder" else (folder_of(live) / "notes").unlink()
    later(key="2", force=True, shell=shell).assert_failed(255, "its command runs in the pod")
    (live.folder / "go").touch()
    until(lambda: deleted == "folder" or (folder_of(live) / "notes").exists())
    later(key="2", timeout=60).assert_failed(254, "kubernetes-workloads mark")
    assert outcomes(live) == [("vanished", None)]


@pytest.mark.parametrize(
    ("its", "ours", "missing", "settings"),
    [("", "/own/sh", "/own/sh", {}), ("/bin/sh", "", "sh", {"lock": "db"})],
)
def test_a_command_keeps_the_lock_from_a_step_with_another_shell(
    live, begin, later, step, its, ours, missing, settings
):
    begin(gated(), shell=its, **settings).kill()
    live.missing = {missing}
    run = {"run": stored(live)["runs"][0]["id"], "outcome": "failed", "reason": "checked"}
    step(mark, **run).assert_failed(255, "still running")
    later(key="2", shell=ours, **settings).assert_failed(255, "its command runs in the pod")


def test_a_start_that_never_arrived_blocks_nothing_and_cannot_arrive_late(live, later):
    later()
    run_id = rewrite_last_run(live, outcome="running")
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    waiting = subprocess.Popen(
        runner_program(run_id, "", 1, 0, 0), cwd=live.folder, start_new_session=True, **pipes
    )
    assert waiting.stdout.readline() == b"kept\n"
    assert later(execution="2", command="echo mine").stdout == "mine\n"
    Launch("touch late", {}).send(type("Pipe", (), {"send": waiting.stdin.write}))
    waiting.communicate()
    assert not (live.folder / "late").exists()
    assert outcomes(live) == [("succeeded", 0)]


def test_a_time_limit_holds_with_no_step(live, begin, later):
    begin(gated(), time_limit="2").kill()
    ended = later()
    assert ended.code == 254
    assert "time_limit" in ended.stderr
    assert outcomes(live) == [("killed", None)]


def test_a_kill_waits_for_the_pods_grace_period(live, begin):
    live.pods[0]["spec"]["terminationGracePeriodSeconds"] = 60
    step = begin(gated(before="trap 'sleep 6; touch freed; exit 1' TERM; echo up"))
    step.terminate()
    assert b"kubernetes-workloads mark" in step.stderr.readline() + step.stderr.readline()
    assert step.wait() == 143
    assert (live.folder / "freed").exists()


def test_a_kill_is_heard_while_stdout_is_blocked(live, begin):
    step = begin("echo up; seq 30000; touch full; yes")
    until((live.folder / "full").exists)
    step.terminate()
    assert step.wait() == 143
    assert outcomes(live) == [("killed", None)]


def test_a_kill_while_the_outcome_is_written_loses_nothing(live, begin):
    step = begin(gated(after="true"))

    def kill_at_the_write(request):
        if request.command == "PUT" and b"succeeded" in request.body:
            step.terminate()
        live.respond(request)

    live.server.respond = kill_at_the_write
    (live.folder / "go").touch()
    assert b"has already succeeded" in step.communicate()[1]
    assert step.returncode == 0
    assert outcomes(live) == [("succeeded", 0)]


def test_a_lease_that_is_deleted_mid_run_gets_the_outcome_all_the_same(live, begin):
    step = begin(gated(after="true"))
    live.objects["leases"] = []
    (live.folder / "go").touch()
    assert step.wait() == 0
    assert outcomes(live) == [("succeeded", 0)]


def test_a_full_disk_under_stdout_changes_no_outcome(live, web_deployment, node_of):
    environment = step_environment(node_of(), {"task": "a", "command": "seq 99999"})
    with open("/dev/full", "w") as full:
        codes = [
            subprocess.call(command_line("workload-run.py"), env=environment, stdout=full)
            for _ in "12"
        ]
    assert codes == [0, 0]
    assert outcomes(live) == [("succeeded", 0)]


def test_messages_are_told_from_output_wherever_a_frame_ends():
    stream = b"a\x1e\x1eab\x1eabc ended 0\nb\x1eabc x\n"
    for size in range(1, len(stream)):
        output, heard = [], []
        reader = MessageReader("abc", output.append, heard.append)
        for start in range(0, len(stream), size):
            reader(stream[start : start + size])
        assert b"".join(output) == b"a\x1e\x1eabb"
        assert heard == [["ended", "0"], ["x"]]
