"""Each file in cases/ has settings, the pods that a server lists, and the right answer."""

from pathlib import Path

import pytest
import yaml

from ..canned import PODS
from ..pods import page

CASES = sorted(Path(__file__).with_name("cases").glob("*.yaml"))


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case_gives_its_answer(path, cluster, canned):
    case = yaml.safe_load(path.read_bytes())
    canned.get(PODS, json=page(case["pods"]))
    run = cluster(**case["settings"])
    if "exit" in case:
        run.assert_failed(case["exit"])
    else:
        pairs = zip(run.nodes, case["expect"], strict=True)
        assert [{key: node.get(key) for key in want} for node, want in pairs] == case["expect"]
        assert "warns" not in case or run.stderr.count(case["warns"]) == 1
