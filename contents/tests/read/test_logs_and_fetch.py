"""The logs and fetch steps."""

import os
import random
import threading
from pathlib import Path

import pytest

from contents.read.fetch import main as fetch
from contents.read.logs import main as logs

from ..controllers import pod_of
from ..pods import make_pod


@pytest.mark.parametrize(
    ("module", "settings", "cause"),
    [
        (logs, {"since": "yesterday"}, "length of time"),
        (logs, {"since": "1h30"}, "length of time"),
        (logs, {"previous": True, "follow": True}, "nothing to follow"),
        (logs, {"previous": True}, "has not been restarted"),
        (logs, {"container": "x"}, "It has: app"),
        (fetch, {}, "name the file"),
        (fetch, {"path": "absent"}, "there is no file ./absent"),
        (fetch, {"path": "/tmp/"}, "is a folder"),
        (fetch, {"path": "/dev/zero"}, "not a file"),
    ],
)
def test_bad_input_changes_nothing(live, step, tmp_path, module, settings, cause):
    step(module, **settings).assert_failed(255, cause)
    assert live.writes == []
    assert not (tmp_path / "var").exists()


def test_the_settings_of_logs_go_to_the_server(live, step):
    step(logs)
    step(logs, tail="All", since="1h 30m")
    step(logs, tail=0, since=90)
    queries = [each.query for each in live.server.requests if "/log" in each.path]
    assert [(q.get("tailLines"), q.get("sinceSeconds")) for q in queries] == [
        *((["200"], None), (None, ["5400"]), (["0"], ["90"]))
    ]


@pytest.mark.parametrize("states", [["waiting"], ["terminated"], ["waiting", "terminated"]])
def test_the_previous_run_at_each_point_of_a_crash_loop(live, step, states):
    """With two states, the loop moves on between the look at the pod and the read of its log."""
    [report] = live.pods[0]["status"]["containerStatuses"]
    report |= {"state": {states[0]: {}}, "lastState": {"terminated": {"exitCode": 1}}}

    def as_the_kubelet(request):
        if "/log" not in request.path:
            return live.respond(request)
        report["state"] = {states[-1]: {}}
        has_folder = states[-1] == "waiting" or "previous" not in request.path
        return request.reply(
            b"oops\n" if has_folder else b"unable to retrieve container logs for x"
        )

    live.server.respond = as_the_kubelet
    assert step(logs, previous=True)[:2] == (0, "oops\n")


LOG_FILE = b'"/var/log/pods/prod_web_1/app/1.log"'


@pytest.mark.parametrize("previous", [False, True])
@pytest.mark.parametrize(
    "complaint",
    [
        b"unable to retrieve container logs for containerd://1",
        b"failed to try resolving symlinks in path %s: no such file or directory" % LOG_FILE,
        b"failed to open log file %s: no such file or directory" % LOG_FILE,
        b"failed to tail 200 lines of log file %s: bad file descriptor" % LOG_FILE,
    ],
)
def test_the_kubelets_complaint_is_not_taken_for_the_log(live, step, complaint, previous):
    [report] = live.pods[0]["status"]["containerStatuses"]
    report["lastState"] = {"terminated": {"exitCode": 1}}
    # A container may print the same words, but ends its line.
    replies = iter([complaint, complaint + b"\n"])
    live.server.respond = lambda request: (
        request.reply(next(replies)) if "/log" in request.path else live.respond(request)
    )
    assert step(logs, previous=previous)[:2] == (0, f"{complaint.decode()}\n")


def test_whose_log_it_is(live, step, node_of):
    live.logs = {"web-7f4b-0": b"a\n\nno end", "web-7f4b-1": b"b\n", "web-7f4b-2": b""}
    assert step(logs).stdout == "a\n\nno end"
    assert step(logs, all_pods=True).stdout.splitlines() == [
        *("web-7f4b-0 a", "web-7f4b-0 ", "web-7f4b-0 no end", "web-7f4b-1 b")
    ]
    del live.pods[0]
    gone = step(logs)
    assert gone.stdout == "b\n"
    assert "Using web-7f4b-1 in place of web-7f4b-0" in gone.stderr

    # Another member of a StatefulSet has other data.
    live.pods = [make_pod(f"db-{n}", owner="StatefulSet/db") for n in range(2)]
    node = node_of()
    del live.pods[0]
    step(logs, node, timeout=0.1).assert_failed(255, "db-0 to come back")


@pytest.mark.parametrize("size", [0, 1_000_000])
def test_by_default_each_node_and_execution_has_its_own_destination(live, step, node_of, size):
    (live.folder / "-a $(b).bin").write_bytes(content := random.Random(1).randbytes(size))
    node, paths = node_of(), set()
    for name, execution in (("a/b", "1"), ("a%2Fb", "1"), ("..", "1"), ("..", "2")):
        fetched = step(fetch, node | {"name": name}, execution, path="-a $(b).bin")
        paths.add(Path(fetched.stdout.removesuffix("\n")))
    assert [(p.read_bytes(), p.stat().st_mode & 0o777) for p in paths] == [(content, 0o600)] * 4


def test_a_destination_cannot_leave_the_folder(step, tmp_path):
    (folder := tmp_path / "dumps").mkdir()
    (folder / "link").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe")
    for outside in ("../x", "/tmp/x", "link/x", "a/../../x", "../dumps-2/x", ".."):
        step(fetch, path=__file__, folder=folder, destination=outside).assert_failed(255, "outside")
    step(fetch, path=__file__, folder=folder, destination="pipe").assert_failed(255, "not a file")
    inside = step(fetch, path=__file__, folder=folder, destination="new/")
    assert inside.stdout == f"{folder}/new/{Path(__file__).name}\n"


@pytest.mark.parametrize("says_it_is_done", [True, False])
def test_part_of_a_file_never_replaces_the_destination(live, step, tmp_path, says_it_is_done):
    def send_half(request):
        live.start(request)
        request.send_frame(b"\x01half")
        if says_it_is_done:
            request.send_frame(b"\x028\n")
            request.send_exit(0)

    (folder := tmp_path / "dumps").mkdir()
    (folder / "x").write_text("old")
    live.answers = [send_half]
    step(fetch, path="x", folder=folder, destination="x").assert_failed(255, "Nothing was fetched")
    assert [file.read_text() for file in folder.iterdir()] == ["old"]


def test_fetch_goes_to_the_pod_in_which_the_execution_made_the_file(live, step, node_of, execute):
    node = node_of(one_per_workload=True)
    execute(node, "echo dump >dump")
    live.add("pods", pod_of("newer", revision="new", created=1))
    assert step(fetch, node, path="~/dump").code == 0
    assert live.started == ["web-7f4b-0/app"] * 2


def test_fetch_is_whole_although_the_cluster_drops_what_is_unsent_at_the_end(live, step):
    def hold_back_the_end(request):
        send, has_ended = request.send_frame, []

        def send_late(frame):
            # The file's bytes arrive late, and never if the script has ended.
            if frame == b"\x01dump":
                threading.Timer(0.5, lambda: has_ended or send(frame)).start()
            else:
                has_ended.extend([True] if frame[:1] == b"\x03" else [])
                send(frame)

        request.send_frame = send_late
        live.run_locally(request)

    (live.folder / "file").write_text("dump")
    live.answers = [hold_back_the_end]
    assert Path(step(fetch, path="file").stdout.strip()).read_text() == "dump"


def test_a_space_is_part_of_a_files_name(live, step):
    for name in ("trail", "trail "):
        (live.folder / name).write_text(f"[{name}]")
    assert Path(step(fetch, path="trail ").stdout.removesuffix("\n")).read_text() == "[trail ]"
    assert step(fetch, path=" ~/trail").code == 0


def test_a_selector_picks_the_pod_to_read_from(live, step):
    live.logs = {pod["metadata"]["name"]: pod["metadata"]["name"].encode() for pod in live.pods}
    primary = {"selector": "role=primary", "only_one": True, "timeout": 0.1}
    step(logs, **primary).assert_failed(255, "with role=primary")
    live.pods[2]["metadata"]["labels"]["role"] = "primary"
    assert step(logs, **primary).stdout == "web-7f4b-2"
    assert step(fetch, path=__file__, **primary).code == 0
    assert live.started == ["web-7f4b-2/app"]
    live.pods[1]["metadata"]["labels"]["role"] = "primary"
    step(fetch, path=__file__, **primary).assert_failed(255, "2 pods match")


def test_a_fetched_file_keeps_the_mode_of_the_one_that_it_replaces(step, tmp_path):
    (folder := tmp_path / "dumps").mkdir()
    (folder / "shared").touch(0o640)
    for name in ("shared", "new"):
        step(fetch, path=__file__, folder=folder, destination=name)
    assert [(folder / name).stat().st_mode & 0o777 for name in ("shared", "new")] == [0o640, 0o600]
