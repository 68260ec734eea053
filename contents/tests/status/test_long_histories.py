"""status leaves out the old routine lines of a history, and that changes no row."""

import json
import random
from dataclasses import replace

import pytest

from contents.record.decision import Work
from contents.record.format import OWNER, encode, leases_of
from contents.record.history import Change, History, Mark, Run
from contents.status import skimming
from contents.status.step import main as status
from contents.step.outcome import Outcome
from contents.workloads.workload import Workload

from ..controllers import WEB, deploy
from ..leases import HISTORY, store
from ..pods import at

WORKLOADS = [Workload("prod", "Deployment", name) for name in ("web", "api", "gone")]


def lines(chance, start, tasks, workloads):
    """Short, and of one sort, or some left-out line would nearly always make status read all."""
    once_per, trouble = chance.choice(["image", "key", "revision"]), chance.choice([0, 0, 0.3])
    for minute in range(start, start + chance.randint(1, 5)):
        task, workload, version = *map(chance.choice, (tasks, workloads)), chance.randint(1, 5)
        image = chance.choice([f"app:{version}", f"mirror.test/app:{version}"])
        work = {
            "image": Work.for_image(task, image),
            "key": Work.for_key(task, str(version)),
            "revision": Work.for_revision(task, f"uid-{workload.name}", f"r{version}"),
        }[once_per]
        outcome = chance.choice([Outcome.SUCCEEDED, Outcome.FAILED])
        about = {"started": at(minute), "workload": workload.id, "image": image, "outcome": outcome}
        made = replace(work.as_a(Run), id=str(minute), one_off=version > 3, **about)
        odd = [replace(made, outcome=Outcome.DIED)] * 4
        odd += [replace(work.as_a(Mark), id=made.id, one_off=made.one_off, **about)]
        odd += [replace(made, note=note) for note in ('é "b"', "[1]")]
        yield chance.choice(odd) if chance.random() < trouble else made
        if len(tasks) > 1 and chance.random() < 0.2:
            yield Change(id=f"r{minute}", action="restart", **about)


def lease(lease_id, history):
    metadata = {"name": lease_id.lease_name, "namespace": "prod"}
    metadata |= {"labels": {OWNER: lease_id.owner_label}}
    return {"metadata": metadata | {"annotations": {HISTORY: encode(history)[1]}}}


def ran(work, outcome="succeeded"):
    about = {"started": at(1), "by": "a", "workload": WEB, "outcome": Outcome(outcome)}
    return replace(work.as_a(Run), id=work.fingerprints[0] + outcome, **about)


def by_image(name):
    return Work.for_image("migrate", name)


def by_key(text):
    return Work.for_key("migrate", text)


@pytest.mark.parametrize(
    ("before", "under", "flags", "state"),
    [
        ([ran(by_image("mirror.test/app:1")), ran(by_image("app:2"))], [], [], "done"),
        ([], [ran(by_image("app:1"), "failed"), ran(by_image("app:2"))], [], "failed"),
        ([ran(by_key("1"), "failed"), ran(by_key("2"))], [], ["--key=1"], "failed"),
        ([], [ran(by_key("1"), "died"), ran(by_key("1")), ran(by_image("app:1"))], [], "done"),
        (
            [ran(by_image("app:1")), ran(by_image("app:2"))],
            [ran(by_image("app:3"))],
            ["--lock=db"],
            "done",
        ),
    ],
)
def test_an_old_line_that_decides(live, terminal, before, under, flags, state):
    lock, own, _ = leases_of("migrate", WORKLOADS[0], "workload", "db")
    live.add("leases", lease(own, History("migrate", lines=before)))
    live.add("leases", lease(lock, History(lock="db", lines=under)))
    [row] = json.loads(terminal(status, "status", "-o", "json", *flags).stdout)
    assert row["state"] == state


@pytest.mark.parametrize("seed", range(4))
def test_skimming_changes_no_row(live, terminal, monkeypatch, seed):
    chance = random.Random(seed)
    lock, own, _ = leases_of("migrate", WORKLOADS[0], "workload", "db")

    def rows(*flags):
        return json.loads(terminal(status, "status", "-o", "json", *flags).stdout)

    for _ in range(25):
        live.objects["replicasets"] = []
        for name in ("web", "api"):
            deploy(live, name, f"r{(number := chance.randint(1, 5))}", number)
        before = list(lines(chance, 0, ["migrate"], WORKLOADS[:1]))
        under = list(lines(chance, 9, ["migrate", "seed"], WORKLOADS))
        live.objects["leases"] = [
            lease(own, History("migrate", lines=before)),
            lease(lock, History(lock="db", lines=under)),
        ][: chance.randint(1, 2)]
        flags = chance.choice([(), (), ("--key", "3"), ("prod/deploy/web", "--lock", "db")])
        skimmed = rows(*flags)
        with monkeypatch.context() as reading_all:
            reading_all.setattr(skimming, "_is_routine", lambda _: False)
            assert sorted(skimmed, key=str) == sorted(rows(*flags), key=str)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"by":"a"', '"by":"a\n"'),
        ('"by":"a"', '"by":1'),
        ('"by":"a"', '"by":"a\\"'),
        ('"by":"a"', '"bye":"a"'),
        ('"outcome":"succeeded"', '"outcome":"ok"'),
        ('"outcome":"succeeded"', '"outcome":"died","kind":"mark"'),
        ('"outcome":"succeeded"', '"outcome":"succeeded","exit_code":"0"'),
        ('"outcome":"succeeded"', '"outcome":"succeeded","note":null'),
        ("},{", "}{"),
    ],
)
def test_damage_to_an_old_line_shows(live, terminal, old, new):
    [own] = leases_of("migrate", WORKLOADS[0], "workload", "")
    done = [ran(by_key(str(n))) for n in range(5)]
    [made] = live.add("leases", lease(own, History("migrate", lines=done)))
    assert " done " in terminal(status, "status").stdout
    store(live, made["metadata"]["annotations"][HISTORY].replace(old, new, 1))
    assert " damaged " in terminal(status, "status").stdout
