import pytest

from ..pods import make_pod, replicas


@pytest.mark.parametrize(
    ("text", "count"),
    [("TRUE", 1), (" Yes\n", 1), ("on", 1), ("1", 1), ("Off", 3), ("no", 3), (" ", 3)],
)
def test_booleans_as_people_type_them(listed, text, count):
    assert len(listed(replicas("web"), one_per_workload=text).nodes) == count


def test_a_flag_wins(listed):
    pods = replicas("web")
    assert len(listed(pods, "--one-per-workload", one_per_workload=False).nodes) == 1
    assert len(listed(pods, "--one-per-workload=false", one_per_workload=True).nodes) == 3
    assert listed(pods[:1], "--tags", "", tags="k8s").column("tags") == ["pods"]


@pytest.mark.parametrize(
    ("setting", "text", "cause"),
    [
        ("running", "maybe", "neither on"),
        ("timeout", "0", "above 0"),
        ("timeout", "nan", "seconds"),
        ("timeout", "5m", "seconds"),
        ("namespace_filter", "prod staging", "commas"),
        ("namespace_filter", "../nodes", "not a namespace"),
        ("exclude_namespaces", "kube-*", "not a namespace"),
        ("nodename_format", "${default:name", "unclosed"),
        ("nodename_format", "$<index-${index}", "unclosed"),
        ("nodename_format", "${a-${index}", "unclosed"),
        ("mapping", "team", 'no "="'),
        ("mapping", "a.selector=", "one attribute"),
        ("tags", "tag.selector=index k8s", "one attribute"),
        ("attributes", "a='b", "closing quotation"),
        ("attributes", "a = b", "not key=value"),
        ("attributes", "' '=b", "not key=value"),
        ("attributes", "note=two words", "not key=value"),
        ("url", "ftp://k8s.test", "https://"),
        ("url", "https://k8s.test:port", "https://"),
        ("url", "https://me:s3cret@k8s.test", "https://"),
    ],
)
def test_a_bad_setting_is_named(listed, setting, text, cause):
    run = listed([], **{setting: text})
    run.assert_failed(2, f"{setting}: ", cause)
    assert "s3cret" not in run.stderr


@pytest.mark.parametrize("text", ["30s", "2.5", "9" * 30])
def test_timeouts_that_work(listed, text):
    assert listed([make_pod()], timeout=text).names == ["solo-app"]


def test_an_empty_list_gets_a_warning(listed):
    run = listed([make_pod()], namespace_filter="prdo")
    assert run.nodes == []
    assert "no nodes. Check: the namespace prdo." in run.stderr


def test_a_misspelt_setting_gets_a_warning_and_rundecks_own_does_not(listed):
    assert "Did you mean namespace_filter?" in listed([make_pod()], namespace="lab").stderr
    assert listed([make_pod()], project="ops").stderr == ""


def test_debug_adds_a_traceback(source):
    assert "Traceback" in source(pods_file="missing", debug=True).stderr
