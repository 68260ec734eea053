"""--filter. e2e/test_like_rundeck.py compares its meaning with Rundeck's."""

import pytest

from ..pods import make_pod, replicas, web


@pytest.fixture
def filtered(listed):
    pods = [*replicas("web"), make_pod("db", labels={"role": "primary"})]
    return lambda text, *more: listed(pods, "--filter", text, *more, tags="tag.selector=workload")


@pytest.mark.parametrize(
    ("text", "count"),
    [
        *(("index: 1", 2), ("index:1,2", 3), ("index: 1 index: 2", 3), ("!index: 1", 2)),
        *(("db-app", 1), ("web.*", 3), ("tags: pods+db", 1), ("tags: db,w.b", 4)),
        *(("labels:role: 'primary'", 1), ("!index: 1 !default:workload: web", 3)),
    ],
)
def test_it_prints_only_what_is_selected(filtered, text, count):
    assert len((run := filtered(text)).nodes) == count
    assert run.stderr == ""


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("index: 1", ["web-0"]),
        ("index: 2", ["web-1"]),
        ("index: /1/", ["web-0"]),
        ("index: 1|2", ["web-0", "web-1"]),
        ("index: 1,3", ["web-0", "web-2"]),
        ("default:name: web-1", ["web-1"]),
        ("default:name: eb-1", []),
        ("default:name: WEB-1", []),
        ("web-1", []),
        ("tags: 1", ["web-0"]),
        ("tags: pod", []),
        ("index: 1. !index: 1 !default:name: web-1", ["web-10", "web-11", "web-9"]),
    ],
)
def test_a_term_matches_a_whole_value_and_never_a_part(listed, text, names):
    pods = [web(f"web-{number}", created=number) for number in range(12)]
    run = listed(pods, "--filter", text, tags="tag.selector=index")
    assert sorted(run.column("default:name")) == names


@pytest.mark.parametrize(
    ("text", "better"),
    [
        *(("index == 1", "index: 1"), ("index=1", "index: 1"), ("index != 1", "!index: 1")),
        ("labels:role = primary index == 1", "labels:role: primary index: 1"),
        ("labels:role=primary", "labels:role: primary"),
        ("!labels:role=primary", "!labels:role: primary"),
        ("index=1,run_once=true", "index: 1 run_once: true"),
        ("tags: pods index == 1", "tags: pods index: 1"),
    ],
)
def test_a_comparison_gets_the_spelling_that_works(filtered, text, better):
    filtered(text).assert_failed(2, f"Write: {better}\n")
    assert filtered(better).nodes


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "labels:role: primary index: 2",
            '"index: 2" leaves no node out of 1. For index, they have: 1.',
        ),
        ("workload: web", "None has workload. Did you mean default:workload?"),
        ("tasks:migrate: .+", "That takes include_tasks"),
        ("role: primary", "Did you mean labels:role?"),
        ("labels:rol: primary", "Did you mean labels:role?"),
        ("default:workload:web", 'as in "default:workload: VALUE"'),
        ("!tags: pods", "For tags, they have: db, pods, web."),
    ],
)
def test_one_that_selects_nothing_says_why(filtered, text, reason):
    run = filtered(text)
    assert run.nodes == []
    assert reason in run.stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((each, "not a regular expression") for each in ("web[", "tags: *a", "!name: /(/")),
        *((each, "Java's own") for each in (r"\p{Alpha}+", "(?iu)db.*", "[a--b]")),
        (" ", "no key with a value"),
    ],
)
def test_a_faulty_filter_gets_one_message(filtered, text, cause):
    (run := filtered(text)).assert_failed(2, cause)
    assert run.stderr.count("\n") == 1


def test_a_faulty_expression_that_leaves_nothing_out_is_named(filtered):
    run = filtered("!name: *db")
    assert len(run.nodes) == 4
    assert "not a regular expression" in run.stderr
