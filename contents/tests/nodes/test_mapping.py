import pytest

from ..pods import make_pod, replicas

POD = make_pod(labels={"team": "pay", "blank": ""})


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ("a.selector=labels:team b.selector=a", {"a": "pay", "b": "pay"}),
        (" a.selector = labels:team  b.selector = index ,,\r\n", {"a": "pay", "b": 1}),
        ("a.b.selector=DEFAULT:Name", {"a.b": "solo"}),
        (
            "a.selector=labels:none, hostname.selector=labels:none",
            {"a": "unset", "hostname": "10.0.0.1"},
        ),
        ("a.default=no one, a.selector=labels:none", {"a": "no one"}),
        ("a.selector=labels:blank, a.default=x", {"a": ""}),
        ("a.default=k=v, hostname.default=x", {"a": "k=v", "hostname": "10.0.0.1"}),
        ("a.selector=labels:team, a.selector=labels:none, a.default=x", {"a": "pay"}),
        ("a.selector=index, a.selector=labels:team", {"a": "pay"}),
        ("a.default = https://w/x?id=3", {"a": "https://w/x?id=3"}),
        ("a.default= b.selector=index", {"a": "", "b": 1}),
        ("a.selector=terminated", {"a": False}),
        ("a.selector=tags", {"a": "unset"}),
        ("tags.selector=labels:team", {"tags": "pay"}),
        ("localhost.selector=index, node-executors.selector=index", {"localhost": 1}),
    ],
)
def test_mapping(listed, mapping, expected):
    run = listed([POD], mapping=mapping)
    assert {key: run.nodes[0].get(key, "unset") for key in expected} == expected
    assert run.stderr.count("\n") == ("labels:none" in mapping)


def test_default_attributes_win_and_can_be_read(listed):
    [node] = listed(
        [POD],
        attributes="a=fixed hostname=h node-executor=ssh tags=mine Default:Image=i note='x\ny'",
        mapping="a.selector=labels:team, b.selector=a",
        set_executor=True,
    ).nodes
    keys = ["a", "b", "hostname", "node-executor", "tags", "default:image", "note"]
    assert [node[key] for key in keys] == ["fixed", "fixed", "h", "ssh", "mine", "i", "x y"]


@pytest.mark.parametrize(
    "item",
    [
        *(f"{name}.selector=labels:team" for name in [
            "Node_Executor", "file.copier", "local-node-executor", "script-exec",
            "kube-pod-shell", "file-copy-destination-dir", "default.name", "KUBERNETES_route",
            "script-copy-shell", "\u017fcript-exec",
        ]),
        "default:namespace.default=x",
    ],
)  # fmt: skip
def test_a_mapping_cannot_steer_a_step(listed, item):
    listed([POD], mapping=item).assert_failed(2, "mapping: ", "Default attributes")


@pytest.mark.parametrize("item", ["a=labels:team", "a.selecter=index", ".selector=index"])
def test_an_item_with_neither_suffix_is_ignored_with_a_warning(listed, item):
    run = listed([POD], mapping=f"{item}, b.selector=index")
    assert run.column("a") == [None]
    assert run.column("b") == [1]
    assert f'"{item}" is ignored' in run.stderr


def test_tags(listed):
    tags = "k8s\ntag.selector = a, tag.selector=labels:blank, tag.selector=run_once, x = y=z, index"
    run = listed([POD], tags=tags, mapping="a.selector=labels:team")
    assert run.column("tags") == ["pods,k8s,pay,true,x=y=z,index"]


@pytest.mark.parametrize(
    "settings",
    [
        {"mapping": "a.selector=default:worklaod"},
        {"tags": "tag.selector=default:worklaod"},
        {"nodename_format": "x${default:worklaod}"},
    ],
)
def test_an_unknown_default_name_gets_the_nearest(listed, settings):
    assert "Did you mean default:workload?" in listed([POD], **settings).stderr
    assert listed([POD], attributes="default:worklaod=x", **settings).stderr == ""


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "prod-solo-running"),
        ({"emoticon": True}, "prod-solo-\U0001f44d running"),
        ({"attributes": "namespace=mine"}, "mine-solo-running"),
        ({"mapping": "workload.selector=labels:team"}, "prod-pay-running"),
        ({"mapping": "workload.selector=labels:none"}, "prod--running"),
        ({"mapping": "workload.default=x"}, "prod-x-running"),
        (
            {"mapping": "workload.selector=image, namespace.selector=workload"},
            "app:1-app:1-running",
        ),
    ],
)
def test_default_may_be_left_out_unless_the_name_is_taken(listed, settings, name):
    run = listed([POD], nodename_format="$<namespace>-${workload}-${status}", **settings)
    assert run.names == [name]


def test_default_may_be_left_out_in_a_mapping_and_a_tag(listed):
    run = listed([POD], mapping="image.selector=image", tags="tag.selector=Namespace, workload")
    assert run.column("image") == ["app:1"]
    assert run.column("tags") == ["pods,prod,workload"]
    assert run.stderr == ""
    assert "Did you mean default:workload?" in listed([POD], nodename_format="${worklaod}").stderr


LAST_APPLIED = "annotations:kubectl.kubernetes.io/last-applied-configuration"
ANNOTATED = make_pod(
    annotations={"example.org/team": "pay", "note": "private", LAST_APPLIED[12:]: "private"}
)


@pytest.mark.parametrize(
    ("setting", "text", "attribute", "value"),
    [
        ("mapping", "team.selector={}", "team", "pay"),
        ("nodename_format", "$<{}>-x", "nodename", "pay-x"),
        ("tags", "tag.selector={}", "tags", "pods,pay"),
    ],
)
def test_an_annotation_is_read_without_being_shown(listed, setting, text, attribute, value):
    given = {setting: text.format("annotations:example.org/team")}
    run = listed([ANNOTATED], **given)
    assert run.column(attribute) == [value]
    assert run.stderr == ""
    assert "annotations:" not in run.stdout
    shown = listed([ANNOTATED], annotations="example.org/*", **given)
    assert shown.column("annotations:example.org/team") == ["pay"]
    for hidden in (LAST_APPLIED, "annotations:*"):
        assert "private" not in listed([ANNOTATED], **{setting: text.format(hidden)}).stdout


def test_mappings_and_tags_read_the_nodes_final_name(listed):
    run = listed(
        replicas("web", 2),
        mapping="ip.selector=hostname, hostname.selector=nodename, app.selector=workload",
        nodename_format="${app}",
        tags="tag.selector=nodename",
    )
    assert run.column("hostname") == run.names == ["web", "web-2"]
    assert run.column("ip") == ["10.0.0.1"] * 2
    assert run.column("tags") == ["pods,web", "pods,web-2"]


def test_the_table_shows_what_mappings_and_tags_made(listed):
    settings = {"mapping": "team.selector=labels:team", "tags": "tag.selector=team"}
    run = listed([POD, make_pod("z")], "-o", "table", **settings)
    rows = [line.split()[-2:] for line in run.stdout.splitlines()]
    assert rows == [["TEAM", "TAGS"], ["pay", "pods,pay"], ["-", "pods"]]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"attributes": "env=prod,team=web"}, '"env=prod,team=web"'),
        ({"attributes": "env=prod ;team=web"}, '";team=web"'),
        ({"attributes": "zones=a,b dn='cn=x,dc=y' note='and so,'"}, None),
        ({"tags": "k8s tag.selector=labels:team"}, '"k8s tag.selector=labels:team"'),
        ({"tags": "Tags.selector=labels:team"}, '"Tags.selector=labels:team"'),
        ({"tags": "tag.selector=labels:teem"}, "labels:teem. Did you mean labels:team?"),
        ({"nodename_format": "${labels:teem}${labels:teem}"}, "labels:teem"),
        ({"mapping": "a.selector=default:zone"}, "default:zone. It comes with a setting"),
        ({"mapping": "a.selector=default:status_message, b.selector=ui:status:text"}, None),
        ({"group_by": "teem"}, "group_by: no node has the attribute labels:teem"),
        ({"namespace_filter": "prod, stagng"}, "no pod of stagng"),
    ],
)
def test_a_likely_slip_keeps_its_result_and_gets_one_warning(listed, settings, named):
    run = listed([POD, make_pod("unlabelled")], **settings)
    assert len(run.nodes) == 2
    warnings = [line for line in run.stderr.splitlines() if "not unique" not in line]
    assert [named in line for line in warnings] == ([True] if named else [])
