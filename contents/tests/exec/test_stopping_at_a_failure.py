"""In the run step, a failure in any line or pipe counts. These are the machine's own shells."""

import shutil
import subprocess
import sys

import pytest

from contents.run.step import main as run

from ..leases import outcomes


@pytest.fixture(params=["bash", "busybox"])
def shell(request, tmp_path):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"there is no {request.param}")
    (link := tmp_path / request.param.replace("busybox", "ash")).symlink_to(program)
    return link


@pytest.fixture
def without_pipefail(migrate):
    if not shutil.which("dash") or not subprocess.run(["dash", "-c", "set -o pipefail"]).returncode:
        pytest.skip("there is no shell without pipefail")
    return lambda command, **settings: migrate(shell="dash", command=command, **settings)


@pytest.mark.parametrize(
    ("command", "code", "stdout"),
    [
        ("(exit 3)\necho second", 3, ""),
        ("(exit 3); echo second", 3, ""),
        ("(exit 4) | cat", 4, ""),
        ("echo one | cat\necho two", 0, "one\ntwo\n"),
        ("(exit 3) || echo handled", 0, "handled\n"),
        ("set +e\n(exit 3)\necho second", 0, "second\n"),
        ("set +e\n(exit 4) | cat", 4, ""),
        ("set +o pipefail\n(exit 4) | cat", 0, ""),
        ("set +o pipefail\n(exit 3)\necho second", 3, ""),
        ("echo first\nset +o pipefail\n(exit 4) | cat", 0, "first\n"),
        ("set +o pipefail; set -o pipefail; (exit 4) | cat", 4, ""),
        ("# set +o pipefail\n(exit 4) | cat", 4, ""),
        ("echo 'set +o pipefail'; (exit 4) | cat", 4, "set +o pipefail\n"),
        ("set -- 'a; set +o pipefail'; echo \"$1\"; (exit 4) | cat", 4, "a; set +o pipefail\n"),
    ],
)
def test_the_first_failure_is_the_outcome(live, migrate, shell, command, code, stdout):
    ended = migrate(shell=shell, command=command, variables="IFS=e\nk_options=+e")
    assert ended[:2] == (code, stdout)
    assert "set -e" not in ended.stderr
    assert outcomes(live) == [("failed" if code else "succeeded", code)]


@pytest.mark.parametrize(
    "pipe",
    [
        "false | cat",
        "false|\ncat",
        "true || false | cat",
        'echo "$(false | cat)"',
        "echo `false | cat`",
        "cat <<END\n$(false | cat)\nEND",
        "case a in a|b) false | cat ;; esac",
        r"printf \\| cat",
        "eval 'false | cat'",
        "trap 'false | cat' EXIT",
        "echo 'set +o pipefail' | cat",
    ],
)
def test_a_shell_without_pipefail_is_given_no_pipe(live, without_pipefail, pipe):
    refused = without_pipefail(f"touch ran\n{pipe}")
    refused.assert_failed(255, "Nothing ran", "no pipefail", "set +o pipefail")
    assert not (live.folder / "ran").exists()
    assert outcomes(live) == []


def test_it_says_so_also_when_there_is_much_input(without_pipefail):
    without_pipefail("cat | cat", input="x" * 3_000_000).assert_failed(255, "no pipefail")


@pytest.mark.parametrize(
    ("command", "code", "stdout"),
    [
        ("(exit 3)\necho second", 3, ""),
        ("false || echo 'a|b' \"c|d\" \\| # e | f", 0, "a|b c|d |\n"),
        ("case b in a|b) echo $((1|2)) ${X:-c|d} ;; esac", 0, "3 c|d\n"),
        ("cat <<SQL\nselect 1 | 2\nSQL", 0, "select 1 | 2\n"),
        ("echo a >| file; cat file", 0, "a\n"),
        ("eval 'false || echo a'", 0, "a\n"),
        ("set +o pipefail\nfalse | echo a", 0, "a\n"),
        ("#!/bin/sh\n\nset -u; set +e +o pipefail\nfalse\nfalse | echo a", 0, "a\n"),
        ("set +eo pipefail; false; false | echo a", 0, "a\n"),
    ],
)
def test_it_runs_any_other_text(without_pipefail, command, code, stdout):
    assert without_pipefail(command)[:2] == (code, stdout)


@pytest.mark.parametrize("program", [sys.executable, shutil.which("true")])
def test_a_program_that_is_no_shell(migrate, program):
    migrate(shell=program, command="print(1)").assert_failed(255, "has no -e")


@pytest.mark.parametrize(("flags", "code"), [((), 4), (("--shell", "none"), 0)])
def test_shell_text_as_it_is_given_to_kubectl(terminal, shell, flags, code):
    words = ["prod/deploy/web", "--task", "a", *flags, "--", str(shell), "-c", "(exit 4) | cat"]
    assert terminal(run, "run", *words).code == code


def test_the_executor_stays_as_ssh_is(node_of, execute):
    assert execute(node_of(), "(exit 3)\n(exit 4) | echo second") == (0, "second\n", "")
