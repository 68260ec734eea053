"""What is asked of the API server, and what becomes of each kind of answer."""

import gzip
import json
from datetime import datetime, timedelta, timezone
from email.utils import format_datetime
from threading import Event, Thread
from urllib.parse import parse_qsl, urlsplit

import pytest

from contents import deadline as background

from ..canned import PODS, URL
from ..pods import make_pod, page
from ..scripts import run_source

A, B = make_pod("a"), make_pod("b", namespace="lab")
GOOD = {"json": page([A])}


def queries(canned):
    return [dict(parse_qsl(urlsplit(each.url).query)) for each in canned.history]


def test_pages_are_followed_to_the_last_even_past_an_empty_one(cluster, canned):
    pages = [page([A], "one"), page([], "two"), page([B])]
    canned.get(PODS, [{"json": each} for each in pages])
    run = cluster(use_cache=True)
    assert (run.names, run.stderr) == (["a-app", "b-app"], "")
    assert queries(canned) == [
        {"limit": "500", "resourceVersion": "0"},
        {"limit": "500", "continue": "one"},
        {"limit": "500", "continue": "two"},
    ]


def as_the_server_writes(page):
    return json.dumps(page, separators=(",", ":"), ensure_ascii=False).encode()


SPELLINGS = {
    "compact": as_the_server_writes,
    "after other items": lambda page: as_the_server_writes({"x": {"items": [B, B]}} | page),
    "indented": lambda page: json.dumps(page, indent="\t").replace("\n", "\r\n").encode(),
    "items before the kind and the token": lambda page: json.dumps(page, sort_keys=True).encode(),
    "with a byte order mark": lambda page: json.dumps(page, ensure_ascii=False).encode("utf-8-sig"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_json_is_read_however_a_proxy_writes_it(cluster, canned, spell):
    note = 'é "items":[], "continue":"no"}'
    noted = make_pod("noted", annotations={"note": note})
    noted["spec"]["volumes"] = [{"configMap": {"items": [{"key": "k"}]}}]
    pages = [page([noted, A], "1"), page([], "2"), page([], "3") | {"items": None}, page([B])]
    canned.get(PODS, [{"content": spell(each)} for each in pages])
    run = cluster(annotations="note")
    assert run.names == ["noted-app", "a-app", "b-app"]
    assert run.column("annotations:note") == [note, None, None]
    assert [query.get("continue") for query in queries(canned)] == [None, "1", "2", "3"]


def test_json_that_is_cut_off_anywhere_is_never_a_shorter_list(cluster, canned, pauses):
    pods = [{"metadata": {"name": name}, "spec": {"containers": [{"name": "c"}]}} for name in "aé"]
    whole = as_the_server_writes(page(pods))
    for length in range(len(whole)):
        canned.get(PODS, [{"content": whole[:length]}, {"content": whole}])
        assert cluster().names == ["a-c", "é-c"]


DAMAGE = {
    "a byte that is not UTF-8": (b'"name":"a"', b'"name":"\xff"'),
    "a lost comma": (b"," + as_the_server_writes(B), as_the_server_writes(B)),
    "a comma too many": (as_the_server_writes(B), as_the_server_writes(B) + b","),
}


@pytest.mark.parametrize(("sound", "damaged"), DAMAGE.values(), ids=DAMAGE)
def test_damaged_json_is_asked_for_again(cluster, canned, pauses, sound, damaged):
    whole = as_the_server_writes(page([A, B]))
    canned.get(PODS, [{"content": whole.replace(sound, damaged)}, {"content": whole}])
    assert cluster().names == ["a-app", "b-app"]
    assert len(canned.history) == 2


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_items_of_another_kind_are_never_read(cluster, canned, spell):
    canned.get(PODS, **GOOD)
    nodes = page([{"metadata": {"name": name}} for name in "ab"], kind="NodeList")
    canned.get(f"{URL}/apis/apps/v1/deployments", content=spell(nodes))
    cluster(include_idle=True).assert_failed(6, "other than a DeploymentList")


def test_selectors_go_to_the_server(cluster, canned):
    canned.get(PODS, **GOOD)
    cluster(
        label_selector="tier in (a, b),\n!canary,",
        field_selector="status.phase = Running",
        exclude_namespaces="x, y",
    )
    assert queries(canned) == [
        {
            "labelSelector": "tier in (a,b),!canary",
            "fieldSelector": "status.phase=Running,metadata.namespace!=x,metadata.namespace!=y",
            "limit": "500",
        }
    ]


def test_named_namespaces_need_only_their_own_endpoints(cluster, canned):
    canned.get(f"{URL}/api/v1/namespaces/prod/pods", json=page([A]))
    canned.get(f"{URL}/api/v1/namespaces/lab/pods", json=page([B]))
    run = cluster(namespace_filter="prod\nlab, prod", exclude_namespaces="prod")
    assert run.names == ["a-app", "b-app"]
    assert queries(canned) == [{"limit": "500"}] * 2


def test_one_forbidden_namespace_fails_them_all(cluster, canned):
    canned.get(f"{URL}/api/v1/namespaces/prod/pods", **GOOD)
    canned.get(f"{URL}/api/v1/namespaces/lab/pods", status_code=403)
    cluster(namespace_filter="prod, lab").assert_failed(4, '"list" on "pods" in the namespace lab')


def test_an_expired_list_starts_again_from_nothing(cluster, canned):
    expired = {"status_code": 410, "json": {"metadata": {"continue": "inconsistent"}}}
    gone = make_pod("gone")
    answers = [
        {"json": page([gone, A], "t")},
        expired,
        {"json": page([A], "u")},
        {"json": page([B])},
    ]
    canned.get(PODS, answers)
    assert cluster().names == ["a-app", "b-app"]
    assert [query.get("continue") for query in queries(canned)] == [None, "t", None, "u"]


def test_a_list_that_always_expires(cluster, canned):
    canned.get(PODS, json=page([A], "t"))
    canned.get(f"{PODS}?continue=t", status_code=410)
    cluster().assert_failed(5, "410")
    assert len(canned.history) == 6


@pytest.mark.parametrize(
    "fault",
    [
        {"status_code": 429, "text": "Too many requests"},
        {"status_code": 500, "json": {"message": "etcd is away"}},
        {"status_code": 503, "text": "<html>", "headers": {"Retry-After": "soon"}},
        {"exc": ConnectionResetError},
        {"text": '{"kind":"PodList","items":[{"meta'},
    ],
)
def test_a_passing_fault_is_retried_with_backoff(cluster, canned, pauses, fault):
    canned.get(PODS, [{"json": page([B], "t")}, fault, fault, GOOD])
    run = cluster()
    assert run.names == ["b-app", "a-app"]
    assert run.stderr == ""
    assert pauses == [0.25, 0.5]

    canned.get(PODS, [{"json": page([B], "t")}, fault])
    cluster().assert_failed(5, URL)
    assert pauses[2:] == [0.25, 0.5, 1, 2, 4]


def test_retry_after_is_honoured_within_the_timeout(cluster, canned, pauses):
    date = format_datetime(datetime.now(timezone.utc) + timedelta(hours=1), usegmt=True)
    busy = [{"status_code": 429, "headers": {"Retry-After": wait}} for wait in ("7", date)]
    canned.get(PODS, [*busy, GOOD])
    cluster().assert_failed(5, "429")
    assert pauses == [7]


def status(code, message):
    return {"status_code": code, "json": {"kind": "Status", "message": message}}


ANSWERS = {
    "a bad selector": (status(400, "unable to parse requirement"), 2, "unable to parse"),
    "a bad token": (status(401, "Unauthorized: s3cret"), 3, "did not accept the credentials"),
    "no token": (status(403, 'User "system:anonymous" cannot list'), 3, "did not accept"),
    "no permission": (status(403, "no"), 4, 'Grant "list" on "pods" with a ClusterRole'),
    "a login page": ({"text": "<html>Sign in</html>"}, 6, "login page"),
    "a login page with a script": ({"text": '<script>x = {"items": [y]}'}, 6, "login page"),
    "a wrong path": ({"status_code": 404}, 6, "404"),
    "a redirect": (
        {"status_code": 302, "headers": {"Location": "https://other.test"}},
        6,
        "redirect",
    ),
    "an empty object": ({"json": {}}, 6, "PodList"),
    "an array": ({"json": []}, 6, "PodList"),
    "items of no kind": ({"json": {"items": []}}, 6, "PodList"),
    "another list": ({"json": page(kind="ServiceList")}, 6, "PodList"),
    "items that are no objects": ({"json": page([1])}, 6, "PodList"),
    "an object, then none": ({"content": as_the_server_writes(page([A, B, 1, A]))}, 6, "PodList"),
    "items that are no list": ({"json": page() | {"items": {}}}, 6, "PodList"),
    "deep nesting": ({"text": '{"a":' * 200_000}, 6, "nested too deeply"),
}


@pytest.mark.parametrize(("answer", "code", "cause"), ANSWERS.values(), ids=ANSWERS)
def test_each_cause_has_its_exit_code(cluster, canned, pauses, answer, code, cause):
    canned.get(PODS, **answer)
    cluster().assert_failed(code, cause)
    assert "s3cret" not in cluster(debug=True).stderr
    assert {each.hostname for each in canned.history} == {"k8s.test"}
    assert pauses == []


@pytest.mark.parametrize("tokens", ["aa", "aba"])
def test_a_list_that_goes_in_circles_ends_at_once(cluster, canned, tokens):
    canned.get(PODS, [{"json": page([A], token)} for token in tokens])
    cluster().assert_failed(6, "repeats a continue token")
    assert len(canned.history) == len(tokens)


def field(number, *parts):
    content = b"".join(parts)
    high, low = divmod(len(content), 128)
    return bytes([number << 3 | 2, *([low | 128, high] if high else [low])]) + content


def in_protobuf(kind, *fields):
    return b"k8s\0" + field(1, field(2, kind)) + field(2, *fields)


def protobuf_pod(name):
    metadata = field(1, field(1, name), field(12, field(1, b"note"), field(2, b"a\xffb")))
    return field(2, metadata, field(2, field(2, field(1, b"app"))))


def protobuf_page(name, token=b""):
    pod = protobuf_pod(name)
    return in_protobuf(b"PodList", field(1, field(2, b"42"), field(3, token)), pod)


def test_protobuf_is_asked_for_and_either_answer_is_read(cluster, canned):
    canned.get(PODS, [{"content": protobuf_page(b"p", b"next")}, GOOD])
    run = cluster(annotations="note")
    assert run.names == ["p-app", "a-app"]
    assert run.column("annotations:note") == ["a\ufffdb", None]
    assert canned.history[0].headers["Accept"].startswith("application/vnd.kubernetes.protobuf,")


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_the_next_page_is_asked_for_while_this_one_arrives(source, serve, is_cut_off):
    token, was_asked, cuts = b"eyJ2IjoxfQ", Event(), [True] if is_cut_off else []
    first = protobuf_page(b"a", token)

    def respond(request):
        if "continue" in request.path:
            was_asked.set()
            request.reply(protobuf_page(b"b"))
            return
        request.begin(**{"Transfer-Encoding": "chunked"})
        request.wfile.write(b"%x\r\n%s\r\n" % (len(first) - 5, first[:-5]))
        if was_asked.wait(20) and not (cuts and cuts.pop()):
            request.wfile.write(b"5\r\n%s\r\n0\r\n\r\n" % first[-5:])

    server = serve(respond)
    assert source(url=server.url, token="t").names == ["a-app", "b-app"]
    assert len(server.requests) == 2 + is_cut_off


def test_protobuf_that_is_cut_off_anywhere_is_never_a_shorter_list(cluster, canned):
    whole = protobuf_page(b"p")
    for length in range(len(b"k8s\0"), len(whole)):
        canned.get(PODS, [{"content": whole[:length]}, {"content": whole}])
        assert cluster().names == ["p-app"]


def test_other_answers_in_protobuf(cluster, canned):
    canned.get(PODS, content=in_protobuf(b"NodeList"))
    cluster().assert_failed(6, "other than a PodList")
    canned.get(PODS, content=in_protobuf(b"Status", field(2, b"\xff is no pod")))
    cluster().assert_failed(6, "other than a PodList")
    canned.get(PODS, status_code=403, content=in_protobuf(b"Status", field(3, b"not for you")))
    cluster().assert_failed(4, "HTTP 403: not for you")


@pytest.mark.parametrize("lack", ["package", "native code"])
def test_without_protobuf_it_asks_for_json(live, tmp_path, lack):
    (tmp_path / "google").mkdir()
    (tmp_path / "google/__init__.py").touch()
    environment = {"PYTHONPATH": str(tmp_path)}
    if lack == "native code":
        environment = {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    assert len(run_source(url=live.url, token="t", environment=environment).nodes) == 3
    assert [each.headers["Accept"] for each in live.server.requests] == ["application/json"]


def test_many_namespaces_share_a_few_threads(cluster, canned, monkeypatch):
    started = []
    monkeypatch.setattr(background, "Thread", lambda **given: started.append(1) or Thread(**given))
    names = [f"team-{number}" for number in range(200)]
    for name in names:
        canned.get(f"{URL}/api/v1/namespaces/{name}/pods", json=page([make_pod(namespace=name)]))
    assert len(cluster(namespace_filter=",".join(names)).nodes) == 200
    assert len(started) < 20


def test_a_large_list_comes_compressed_and_in_chunks(source, serve):
    def respond(request):
        body = gzip.compress(json.dumps(page([A])).encode())
        request.begin(**{"Content-Encoding": "gzip", "Transfer-Encoding": "chunked"})
        request.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))

    assert source(url=serve(respond).url, token="t").names == ["a-app"]


@pytest.mark.parametrize("encoding", ["json", "protobuf"])
def test_from_the_cache_a_list_is_whole_wherever_its_chunks_or_its_body_end(
    source, serve, monkeypatch, encoding
):
    names = [f"é{n}" for n in range(200)]
    pods = [
        {"metadata": {"name": name}, "spec": {"containers": [{"name": "app"}]}} for name in names
    ]
    whole = (
        as_the_server_writes(page(pods))
        if encoding == "json"
        else in_protobuf(b"PodList", *(protobuf_pod(name.encode()) for name in names))
    )
    bodies = []

    def respond(request):
        # With no length, only the body itself can show that it is cut off.
        request.begin()
        request.wfile.write(bodies.pop() if bodies else whole)

    server = serve(respond)
    for size in (7, 100, 5000):
        monkeypatch.setattr("contents.kube.client.CHUNK", size)
        bodies += [whole[: len(whole) * fifth // 5] for fifth in range(1, 5)]
        assert source(url=server.url, token="t", from_cache=True).names == [
            f"{n}-app" for n in names
        ]
    assert len(server.requests) == 15
    assert "resourceVersion=0" in server.requests[-1].path
