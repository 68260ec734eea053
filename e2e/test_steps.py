"""The executor and the copier in real containers, with only RD_* in their environment."""

import hashlib
import random
import re
import subprocess
from pathlib import Path

import pytest

from contents.exec.channel import PING_SECONDS
from contents.tests.scripts import COPIER, EXECUTOR, command_line, run_program, step_environment

from .kube import BASH, NO_SHELL, eventually

pytestmark = pytest.mark.xdist_group("boxes")


class Box:
    """One pod, as a node of the official plugin."""

    def __init__(self, namespace, name):
        self.namespace, self.name, cluster = namespace, name, namespace.cluster
        self.settings = cluster.by_url | {"token": cluster.rundeck_token}

    def environment(self, settings, **others):
        node = {"default:namespace": self.namespace.name, "default:name": self.name}
        return step_environment(node, self.settings | settings, **others)

    def run(self, command, variables=None, **settings):
        environment = self.environment(settings, RD_EXEC_COMMAND=command, **variables or {})
        return run_program(command_line(EXECUTOR), environment)

    def start(self, command, **settings):
        environment = self.environment(settings, RD_EXEC_COMMAND=command)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command_line(EXECUTOR), env=environment, **pipes)

    def copy(self, file, destination, **settings):
        paths = {"RD_FILE_COPY_FILE": str(file), "RD_FILE_COPY_DESTINATION": destination}
        return run_program(command_line(COPIER), self.environment(settings, **paths))

    def shell(self, script):
        return self.namespace.shell(self.name, script)


@pytest.fixture(scope="module")
def boxes(module_namespace):
    namespace = module_namespace()
    small = {
        "volumes": [{"name": "small", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}],
        "volumeMounts": [{"name": "small", "mountPath": "/small"}],
    }
    pods = {"bash": {"image": BASH}, "busybox": small, "noshell": {"image": NO_SHELL}}
    namespace.start(*(namespace.pod(name, **details) for name, details in pods.items()))
    return {name: Box(namespace, name) for name in pods}


@pytest.fixture(params=["bash", "busybox"])
def box(boxes, request):
    return boxes[request.param]


@pytest.fixture
def fresh(new_namespace):
    namespace = new_namespace()
    namespace.start(namespace.pod("fresh"))
    return Box(namespace, "fresh")


@pytest.mark.parametrize("code", [0, 1, 42])
def test_the_exit_code_and_both_streams_are_the_commands(box, code):
    command = f"cat; printf 'no\n end'; printf \"it's\" >&2; exit {code}"
    assert box.run(command) == (code, "no\n end", "it's")


def test_binary_output(box):
    process = box.start("printf '" + "".join(f"\\{byte:03o}" for byte in range(256)) + "'")
    assert process.communicate() == (bytes(range(256)), b"")


def test_part_of_a_line_arrives_while_the_command_runs(box):
    process = box.start("printf part; until [ -e /tmp/go ]; do sleep 0.1; done")
    assert process.stdout.read(4) == b"part"
    box.shell("touch /tmp/go")
    assert process.wait() == 0


def test_200_mb_of_output_take_under_100_mb_of_memory(boxes):
    process = boxes["busybox"].start("dd if=/dev/zero bs=1MB count=200; sleep 600")
    assert sum(len(process.stdout.read(1_000_000)) for _ in range(200)) == 200_000_000
    peak_kb = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
    process.terminate()
    print(f"peak memory: {peak_kb} kB")
    assert process.wait() == 143
    assert int(peak_kb) < 100_000


def test_which_shell_runs_it(boxes):
    which = "echo ${BASH_VERSION:+bash}"
    assert boxes["bash"].run(which).stdout == "bash\n"
    assert boxes["bash"].run(which, shell="/bin/sh").stdout == "\n"
    assert boxes["bash"].run(which, shell="bash") == (0, "bash\n", "")
    assert boxes["busybox"].run(which).stdout == "\n"
    boxes["busybox"].run(which, shell="/bin/bash").assert_failed(255, "no shell /bin/bash")
    boxes["busybox"].run(which, shell="fish").assert_failed(255, "no shell fish")
    boxes["noshell"].run(which).assert_failed(255, "no shell sh", "kube-pod-shell")
    boxes["noshell"].copy(__file__, "/tmp/a").assert_failed(255, "no shell sh")


def test_forwarded_options_stay_text(box):
    value = 'it\'s "$(reboot)" `x` \\n\n\té'
    run = box.run('printf %s "$RD_OPTION_A"', {"RD_OPTION_A": value}, forward_options=True)
    assert run == (0, value, "")


def test_a_command_leaves_no_helper_and_keeps_its_background_work(fresh):
    assert fresh.run("sleep 888 >/dev/null 2>&1 &").code == 0

    def last_words():
        return [line.split()[-1] for line in fresh.shell("exec ps -o args").splitlines()[1:]]

    eventually(lambda: last_words() == ["86400", "888", "args"])


def test_it_comes_back_after_a_cut_and_shows_the_end_of_the_gap(fresh, relay):
    line = relay(fresh.settings["url"])
    chatty = "seq 900000; echo gap >&2; touch /tmp/done"
    command = f"echo up; until [ -e /tmp/go ]; do sleep 0.1; done; {chatty}; exit 3"
    process = fresh.start(command, url=line.url)
    assert process.stdout.readline() == b"up\n"
    with line.outage():
        fresh.shell("touch /tmp/go; until [ -e /tmp/done ]; do sleep 0.1; done")
        kept = int(fresh.shell("du -sk /dev/shm").split()[0])
    stdout, stderr = process.communicate()
    everything = "".join(f"{n}\n" for n in range(1, 900001)).encode()
    assert process.returncode == 3
    assert everything.endswith(stdout)
    assert len(stdout) >= 65536
    assert b"gap\n" in stderr
    assert b"may be missing" in stderr
    assert kept < 1000
    assert fresh.shell("ls -A /dev/shm") == ""


def test_a_command_that_signals_its_own_group_keeps_its_exit_code(box):
    assert box.run('trap "" TERM; kill 0; exit 3').code == 3


@pytest.mark.parametrize("command", ["set -m; sleep 999 & echo up; wait", "sleep 999 & echo up"])
def test_a_kill_reaches_other_process_groups_and_background_work(boxes, command):
    process = boxes["bash"].start(command)
    assert process.stdout.readline() == b"up\n"
    process.terminate()
    assert process.wait() == 143
    assert "sleep 999" not in boxes["bash"].shell("ps")


def test_a_deleted_pod_is_reported(fresh):
    process = fresh.start("echo up; sleep 600")
    assert process.stdout.readline() == b"up\n"
    fresh.namespace.kubectl("delete", "pod", "fresh", "--wait=false")
    assert process.wait() == 137
    assert b"The pod fresh was deleted while the command ran" in process.stderr.read()


def test_a_missing_permission_to_exec_is_named(fresh):
    fresh.namespace.kubectl("delete", "rolebinding", "rundeck")
    fresh.run("true").assert_failed(255, 'Grant "get" and "create" on "pods/exec"')


@pytest.fixture(scope="module")
def large_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("copy") / "large"
    path.write_bytes(random.Random(1).randbytes(100_000_000))
    return path


@pytest.fixture(scope="module", params=["v5", pytest.param("v4", marks=pytest.mark.own_clusters)])
def speaking(request, boxes, module_namespace):
    if request.param == "v5":
        return "v5", boxes["busybox"]
    namespace = module_namespace(request.getfixturevalue("second_cluster"))
    namespace.start(namespace.pod("old"))
    return "v4", Box(namespace, "old")


def test_the_server_takes_the_keepalives_of_a_silent_command(speaking):
    assert speaking[1].run(f"sleep {PING_SECONDS + 4}; echo awake") == (0, "awake\n", "")


def test_copies_arrive_whole(speaking, large_file, tmp_path):
    protocol, box = speaking
    (tmp_path / "empty").touch()
    for file in (large_file, tmp_path / "empty"):
        run = box.copy(file, "/tmp/copied", debug=True)
        assert (run.code, run.stdout) == (0, "/tmp/copied\n")
        assert f"{protocol}.channel.k8s.io" in run.stderr
        assert (
            box.shell("sha256sum </tmp/copied")[:64]
            == hashlib.sha256(file.read_bytes()).hexdigest()
        )


def test_an_interrupted_copy_leaves_the_old_file_and_nothing_else(speaking, large_file, relay):
    _, box = speaking
    box.shell("mkdir /tmp/cut; echo old >/tmp/cut/file")
    line = relay(box.settings["url"], cut_after_bytes=5_000_000)
    box.copy(large_file, "/tmp/cut/file", url=line.url).assert_failed(255, "as it was")
    eventually(lambda: box.shell("ls -A /tmp/cut") == "file\n")
    assert box.shell("cat /tmp/cut/file") == "old\n"


@pytest.mark.parametrize("path", ["/tmp/new 'a'/\"b\" $(touch /tmp/ran) `c` * é", "-rf"])
def test_a_path_stays_text_and_a_program_stays_executable(box, tmp_path, path):
    (tmp_path / "tool").write_text("#!/bin/sh\necho works\n")
    (tmp_path / "tool").chmod(0o750)
    assert box.copy(tmp_path / "tool", path) == (0, f"{path}\n", "")
    check = 'cd /; "./$RD_OPTION_P" && stat -c %a "./$RD_OPTION_P" && [ ! -e /tmp/ran ]'
    assert box.run(check, {"RD_OPTION_P": path}, forward_options=True) == (0, "works\n750\n", "")


def test_a_copy_that_cannot_be_written_fails(boxes, large_file):
    box = boxes["busybox"]
    box.copy(__file__, "/proc/none/file").assert_failed(255, "/proc/none", "writable")
    box.copy(__file__, "/tmp").assert_failed(255, "is a folder")
    box.shell("echo old >/small/file")
    box.copy(large_file, "/small/file").assert_failed(255, "No space left")
    assert box.shell("ls -A /small; cat /small/file") == "file\nold\n"


def test_a_copy_keeps_links_devices_and_owners(box, tmp_path):
    (file := tmp_path / "new").write_text("new\n")
    box.shell("cd /tmp; echo old >owned; chown 70:71 owned; ln -sf owned link; mkdir -p ~")
    assert [box.copy(file, path).code for path in ("/tmp/link", "/dev/null", "~/x.sql")] == [0] * 3
    facts = box.shell("stat -c '%F %u:%g' /tmp/link /tmp/owned /dev/null; cat /tmp/owned ~/x.sql")
    assert facts.splitlines() == [
        *("symbolic link 0:0", "regular file 70:71", "character special file 0:0", "new", "new")
    ]
    box.copy(file, "/dev/full").assert_failed(254, "No space left")


def test_a_user_who_cannot_give_a_file_away_writes_into_it(new_namespace, tmp_path):
    shop = new_namespace()
    shared = {"volumeMounts": [{"name": "shared", "mountPath": "/shared"}]}
    pod = shop.pod("two", sidecar=True, volumes=[{"name": "shared", "emptyDir": {}}], **shared)
    pod["spec"]["containers"][0]["securityContext"] = {"runAsUser": 1000}
    shop.start(pod)
    prepare = "cd /shared; echo old | tee open shut; chmod 666 open"
    shop.kubectl("exec", "two", "-c", "proxy", "--", "sh", "-c", prepare)
    (file := tmp_path / "new").write_text("new\n")
    assert Box(shop, "two").copy(file, "/shared/open").code == 0
    Box(shop, "two").copy(file, "/shared/shut").assert_failed(255, "belongs to another user")
    assert shop.shell("two", "cd /shared; stat -c %u *; cat *").split() == ["0", "0", "new", "old"]
