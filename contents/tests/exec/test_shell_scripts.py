"""The scripts that run in a container, here under the local sh."""

import os
import random
import re
import shutil
import subprocess

import pytest

from contents.exec.copier import main as copier

from ..leases import outcomes
from ..scripts import EXECUTOR, ROOT, command_line, step_environment


@pytest.mark.parametrize("code", [0, 1, 42])
@pytest.mark.parametrize("shell", ["", "sh"])
def test_the_exit_code_and_both_streams_are_the_commands(node_of, execute, code, shell):
    command = f"cat; printf 'no\n end'; printf \"it's\" >&2; exit {code}"
    assert execute(node_of(), command, shell=shell) == (code, "no\n end", "it's")


def test_forwarded_options_stay_text(node_of, execute):
    value = 'it\'s "$(false)" `x` \\n\n\té'
    options = {"environment": {"RD_OPTION_A": value}, "forward_options": True}
    assert execute(node_of(), 'printf %s "$RD_OPTION_A"', **options) == (0, value, "")


def test_a_command_that_signals_its_own_group_keeps_its_exit_code(node_of, execute):
    assert execute(node_of(), 'trap "" TERM; kill 0; exit 3').code == 3


@pytest.mark.parametrize("shell", [*filter(None, map(shutil.which, ("sh", "bash")))])
def test_an_image_with_a_shell_and_nothing_else(live, migrate, shell):
    live.path = "/nowhere"
    migrate(shell=shell, time_limit="90m").assert_failed(255, "Nothing ran", "no sleep")
    ended = migrate(shell=shell, command="echo out; echo err >&2; echo more; exit 3")
    assert ended[:2] == (3, "out\nmore\n")
    assert "err\n" in ended.stderr
    assert "missing" not in ended.stderr


def test_a_command_can_write_on_when_its_output_can_no_longer_be_kept(live, migrate, tmp_path):
    # As when the command has taken the last process that the container may have.
    (tmp_path / "wc").write_text("#!/bin/sh\nexec cat >/dev/null\n")
    (tmp_path / "wc").chmod(0o755)
    live.path = f"{tmp_path}:{live.path}"
    done = migrate(command="seq 200000; exit 3")
    assert done.code == 3
    assert done.stdout.count("\n") == 200_000
    assert "may be missing" in done.stderr


@pytest.fixture(params=["own tools", "BusyBox"])
def tools(request, live, tmp_path):
    if request.param == "BusyBox":
        (tmp_path / "bin").mkdir()
        subprocess.run(["busybox", "--install", "-s", tmp_path / "bin"], check=True)
        live.path = str(tmp_path / "bin")


@pytest.mark.usefixtures("tools")
def test_a_flood_on_both_streams_arrives_whole(live, node_of):
    flood = random.Random(1).randbytes(20_000_001)
    (live.folder / "flood").write_bytes(flood)
    environment = step_environment(node_of(), RD_EXEC_COMMAND="cat flood >&2 & cat flood; wait")
    done = subprocess.run(command_line(EXECUTOR), env=environment, capture_output=True)
    assert done.returncode == 0
    assert done.stdout == flood
    assert done.stderr == flood


@pytest.mark.usefixtures("tools")
def test_what_follows_a_flood_is_passed_on_while_the_command_waits(live, node_of):
    waits = "for n in 1 2; do echo $n; until [ -e go$n ]; do sleep 0.1; done; done"
    command = f"dd if=/dev/zero bs=100000 count=55; {waits}"
    environment = step_environment(node_of(), RD_EXEC_COMMAND=command)
    with subprocess.Popen(command_line(EXECUTOR), env=environment, stdout=subprocess.PIPE) as step:
        for n, expected in enumerate([bytes(5_500_000) + b"1\n", b"2\n"], 1):
            assert step.stdout.readline() == expected
            (live.folder / f"go{n}").touch()
    assert step.returncode == 0


@pytest.mark.usefixtures("tools")
def test_a_flood_arrives_whole_after_the_command_has_removed_the_runs_folder(live, migrate):
    # Other tests have folders there too, so it finds its own by the session that the notes name.
    own_session = "read -r _ _ _ _ _ session _ </proc/$$/stat"
    own_notes = 'notes=$(grep -ls "^$session " /dev/shm/kubernetes-workloads-*/notes) || true'
    command = f'{own_session}; {own_notes}; rm -r "${{notes%/notes}}"; head -c 10000000 /dev/zero'
    done = migrate(shell="sh", command=command)
    assert done.code == 0, done.stderr
    assert len(done.stdout) == 10_000_000
    assert outcomes(live) == [("succeeded", 0)]


def test_the_address_of_a_run_fits_what_proxies_allow(live, migrate):
    migrate()
    # A pod, its namespace and its container may have names of 63 characters.
    assert max(len(each.path) for each in live.server.requests) < 8000 - 3 * 63


def test_a_missing_shell(node_of, execute):
    execute(node_of(), shell="no-such-sh").assert_failed(255, "no shell no-such-sh")


@pytest.mark.parametrize(
    "command",
    [
        "echo started; sleep 600",
        "sleep 600 & echo started",
        "timeout 600 sh -c 'echo started; sleep 600'; true",
        "trap 'exit 0' TERM; sleep 600 & echo started; wait",
        "(trap '' TERM; echo started; exec sleep 600 >/dev/null 2>&1) & wait",
    ],
)
def test_a_kill_ends_the_command_and_all_that_it_started(live, node_of, command):
    # The pipe ends only when every process that holds it is gone.
    os.mkfifo(live.folder / "held")
    environment = step_environment(node_of(), RD_EXEC_COMMAND=f"exec 7>held; {command}")
    step = subprocess.Popen(command_line(EXECUTOR), env=environment, stdout=subprocess.PIPE)
    with open(live.folder / "held") as held:
        assert step.stdout.readline() == b"started\n"
        step.terminate()
        assert step.wait() == 143
        assert held.read() == ""


@pytest.fixture
def copy(provider, node_of, tmp_path):
    def run(content, destination, mode=0o644):
        (tmp_path / "file").write_bytes(content)
        (tmp_path / "file").chmod(mode)
        paths = {"RD_FILE_COPY_FILE": str(tmp_path / "file")}
        paths["RD_FILE_COPY_DESTINATION"] = destination
        return provider(copier, step_environment(node_of(), **paths))

    return run


@pytest.mark.parametrize("size", [0, 1_000_000])
@pytest.mark.parametrize("path", ["new 'a'/\"b\" $(false) * é", "-rf"])
def test_a_copy_arrives_whole_with_its_mode(live, copy, size, path):
    content = random.Random(1).randbytes(size)
    assert copy(content, path, 0o750) == (0, f"{path}\n", "")
    assert (live.folder / path).read_bytes() == content
    assert (live.folder / path).stat().st_mode & 0o777 == 0o750
    assert len(list((live.folder / path).parent.iterdir())) == 1


def test_a_copy_that_cannot_be_written(copy):
    copy(b"x", ".").assert_failed(255, "is a folder")
    copy(b"x", "/proc/none/file").assert_failed(255, "writable")


def test_a_copy_goes_through_links(live, copy):
    (live.folder / "real").mkdir()
    (live.folder / "real/second").symlink_to("not yet")
    (live.folder / "first").symlink_to(live.folder / "real/second")
    (live.folder / "loop").symlink_to("loop")
    for content in (b"new", b"newer"):
        assert copy(content, "first").code == 0
        assert (live.folder / "real/not yet").read_bytes() == content
    assert (live.folder / "first").is_symlink()
    copy(b"x", "loop").assert_failed(255, "cannot be followed")


def test_a_pipe_is_written_to_and_stays_a_pipe(live, copy):
    os.mkfifo(pipe := live.folder / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert copy(b"piped", "pipe").code == 0
    assert os.read(reader, 9) == b"piped"
    assert pipe.is_fifo()
    os.close(reader)


def test_a_tilde_is_the_home_folder(live, copy):
    assert copy(b"x", "~/sql/x.sql") == (0, "~/sql/x.sql\n", "")
    for path in ("~", "~postgres/x.sql"):
        copy(b"x", path).assert_failed(255, "full path")
    assert [path.name for path in sorted(live.folder.rglob("*"))] == ["sql", "x.sql"]


@pytest.mark.parametrize("script", sorted(ROOT.glob("contents/exec/*.sh")), ids=lambda p: p.name)
def test_the_table_beside_the_scripts_has_all_that_they_say(script):
    table, text = script.with_name("README.md").read_text(), script.read_text()
    said = re.findall(r"(?:k_tell|k_note|k_marker) ([a-z]+)|kubernetes-workloads-([a-z-]+)", text)
    listed = set(re.findall(r"`…?([\w.-]+)", table))
    assert {script.name, *map("".join, said)} <= listed


def test_the_files_that_the_table_names_exist():
    folder = ROOT / "contents/exec"
    named = re.findall(r"`([\w./-]+\w\.(?:py|sh))`", (folder / "README.md").read_text())
    assert named
    assert [name for name in named if not (folder / name).exists()] == []
