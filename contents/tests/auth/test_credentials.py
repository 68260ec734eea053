import base64
import json
import sys
from pathlib import Path

import pytest
import trustme
import yaml
from kubernetes.config import incluster_config

from ..canned import PODS, URL
from ..pods import make_pod, page
from ..servers import tunnel
from ..tokens import prints_token

GOOD = page([make_pod()])


@pytest.fixture
def sent(canned):
    """The Authorization headers that reached URL."""
    canned.get(PODS, json=GOOD)
    return lambda: [each.headers.get("Authorization") for each in canned.history]


@pytest.fixture
def in_a_pod(monkeypatch, tmp_path, authority):
    (tmp_path / "token").write_text("pod\n")
    monkeypatch.setattr(incluster_config, "SERVICE_TOKEN_FILENAME", str(tmp_path / "token"))
    monkeypatch.setattr(incluster_config, "SERVICE_CERT_FILENAME", str(tmp_path / "ca.crt"))
    service = {"KUBERNETES_SERVICE_HOST": "k8s.test", "KUBERNETES_SERVICE_PORT": "6443"}
    # The client holds on to the real environment, which the provider fixture replaces.
    for name, value in service.items():
        monkeypatch.setenv(name, value)
    return service


def test_the_first_way_that_applies_is_taken(source, kubeconfig, in_a_pod, sent):
    home = Path(kubeconfig({"home": URL}, path=".kube/config"))
    ways = {
        "config_file": kubeconfig({"file": URL}),
        "url": URL,
        "token": "url",
        "env": "incluster",
    }
    source(environment=in_a_pod, **ways)
    source(environment=in_a_pod, **ways | {"config_file": ""})
    source(environment=in_a_pod, env="In-Cluster")
    source(environment=in_a_pod | {"KUBECONFIG": kubeconfig({"named": URL})})
    source(environment=in_a_pod)
    home.unlink()
    source(environment=in_a_pod)
    tokens = ["s3cret-file", "url", "pod", "s3cret-named", "s3cret-home", "pod"]
    assert [header.split()[1] for header in sent()] == tokens


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"url": URL}, "no token"),
        ({"url": URL, "token": "keys/prod"}, "Move it to token_storage_path"),
        ({"token": "s3cret"}, "no url"),
        ({"token_storage_path": "s3cret"}, "no url"),
        ({"url": URL, "token": "s3cret\nmore"}, "line break"),
        ({"url": URL, "token": "t", "ssl_ca_cert": "/none.crt"}, "/none.crt"),
        ({"config_file": "/none"}, "/none: no such file"),
        ({"environment": {"KUBECONFIG": "/none"}}, "/none: no such file"),
        ({"env": "incluster"}, "service account"),
    ],
)
def test_half_a_way_never_falls_to_the_default_cluster(source, kubeconfig, sent, settings, cause):
    kubeconfig(path=".kube/config")
    source(**settings).assert_failed(3, cause)
    assert "s3cret" not in source(debug=True, **settings).stderr
    assert sent() == []


def test_kubeconfigs_that_disagree_on_the_current_context(source, kubeconfig, sent):
    both = f"{kubeconfig({'a': URL}, path='a')}:{kubeconfig({'b': URL}, path='b')}"
    source(config_file=both).assert_failed(3, "more than one current-context")
    source(config_file=both, contexts="b")
    assert sent() == ["Bearer s3cret-b"]


def test_a_socks_proxy_names_the_packages_that_it_needs(source, kubeconfig, monkeypatch):
    monkeypatch.setitem(sys.modules, "socks", None)
    path = kubeconfig(cluster={"proxy-url": "socks5://127.0.0.1:1"})
    source(config_file=path).assert_failed(7, "pip install PySocks")


def test_no_credentials_at_all(source):
    source().assert_failed(3, "Set config_file")


def test_a_url_and_token_as_people_give_them(source, sent, tmp_path):
    (tmp_path / ".netrc").write_text("machine k8s.test credentials me password other")
    run = source(url="K8S.test:6443/", token_storage_path="Bearer s3cret\n", debug=True)
    assert sent() == ["Bearer s3cret"]
    assert run.column("default:cluster") == ["k8s.test"]
    assert "s3cret" not in run.stdout + run.stderr


def test_a_token_file_is_beside_its_kubeconfig_which_is_never_written(
    source, kubeconfig, sent, tmp_path
):
    (tmp_path / "token").write_text("from-file\n")
    path = Path(kubeconfig(user={"tokenFile": "token"}))
    before = path.stat().st_mtime_ns
    assert source(config_file=path).column("default:cluster") == ["test"]
    assert sent() == ["Bearer from-file"]
    assert path.stat().st_mtime_ns == before


@pytest.mark.parametrize(
    ("user", "cause"),
    [
        ({"as-groups": ["system:masters"]}, "but no user"),
        ({"as": "a", "as-groups": "one"}, "malformed"),
        ({"as": "a\r\nX-Other: b"}, "malformed"),
        ({"as": " "}, "malformed"),
    ],
)
def test_faulty_impersonation_never_goes_out_with_full_rights(
    source, kubeconfig, sent, user, cause
):
    source(config_file=kubeconfig(user={"token": "t"} | user)).assert_failed(3, cause)
    assert sent() == []


@pytest.mark.parametrize("text", ["", "# nothing yet", "contexts: [{name: a, context: {}}]"])
def test_in_a_pod_a_default_kubeconfig_with_no_cluster_is_passed_over(
    source, in_a_pod, sent, tmp_path, text
):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(text)
    source().assert_failed(3, "no current-context")
    assert source(environment=in_a_pod).code == 0
    assert sent() == ["bearer pod"]


def test_steps_of_an_in_cluster_source_stay_in_that_cluster(
    source, execute, kubeconfig, in_a_pod, sent, canned, live
):
    def step(server):
        path = kubeconfig({"steps": server})
        [node] = source(environment=in_a_pod, attributes=f"kubernetes:config_file={path}").nodes
        canned.history.clear()
        return execute(node)

    step(live.url).assert_failed(255, f"listed from {URL}")
    assert sent() == []
    for server in (URL, "https://kubernetes.default.svc"):
        step(server)
        assert set(sent()) == {"Bearer s3cret-steps"}


@pytest.mark.parametrize(
    ("url", "is_sent"),
    [
        *((f"http://{host}", True) for host in ("localhost", "127.0.0.1:8001", "[::1]")),
        *((f"http://{host}", False) for host in ("k8s.test", "127.0.0.1.test", "localhost.test")),
    ],
)
def test_over_plain_http_a_token_stays_on_this_machine(source, canned, kubeconfig, url, is_sent):
    canned.get(f"{url}/api/v1/pods", json=GOOD)
    for way in (
        {"url": url, "token": "t"},
        {"config_file": kubeconfig({"a": url}, {"token": "t"})},
    ):
        assert source(**way).names == ["solo-app"]
    sent = [each.headers.get("Authorization") for each in canned.history]
    assert sent == ["Bearer t" if is_sent else None] * 2


@pytest.mark.parametrize(
    ("status", "said", "code"),
    [(401, "Unauthorized", 3), (403, 'User "system:anonymous" cannot list', 3), (403, "No", 4)],
)
def test_a_refusal_over_plain_http_says_why(source, canned, kubeconfig, status, said, code):
    canned.get("http://k8s.test/api/v1/pods", status_code=status, json={"message": said})
    refused = source(config_file=kubeconfig({"a": "http://k8s.test"}))
    refused.assert_failed(code, "No credentials were sent", "https://")


def test_over_plain_http_no_helper_runs_and_impersonation_stays(source, canned, kubeconfig, helper):
    canned.get("http://k8s.test/api/v1/pods", json=GOOD)
    for user in (helper("exit 1"), {"username": "ada", "password": "pw"}):
        assert source(config_file=kubeconfig({"a": "http://k8s.test"}, user | {"as": "b"})).nodes
        headers = canned.history[-1].headers
        assert headers.get("Authorization") is None
        assert headers["Impersonate-User"] == "b"


@pytest.mark.parametrize("named_in", ["kubeconfig", "environment"])
def test_a_proxy_never_sees_a_token_over_plain_http(live, execute, kubeconfig, serve, named_in):
    """Through a proxy, even a loopback address is another machine's."""
    proxy = serve(lambda asked: (tunnel if asked.command == "CONNECT" else live.respond)(asked))
    is_used = named_in == "kubeconfig"
    path = kubeconfig({"test": live.url}, cluster={"proxy-url": proxy.url if is_used else ""})
    node = {"default:namespace": "prod", "default:name": "web-0"}
    environment = {"http_proxy": proxy.url, "no_proxy": "other.test"}
    assert execute(node, config_file=path, environment=environment).code == 0
    assert {each.command for each in proxy.requests} == ({"GET", "CONNECT"} if is_used else set())
    seen = {each.headers["Authorization"] for each in (*proxy.requests, *live.server.requests)}
    assert seen == {None if is_used else "Bearer s3cret-test"}


def test_a_plain_text_refusal_is_shown_without_the_token(cluster, canned):
    canned.get(PODS, status_code=401, text="session s3cret has ended\n")
    cluster().assert_failed(3, "HTTP 401: session [token] has ended")


def test_steps_learn_which_azure_cloud_a_helper_uses(source, kubeconfig, helper, sent):
    path, cloud = kubeconfig(user=helper(prints_token("t"))), "https://login.azure.test/"
    [node] = source(config_file=path, environment={"AZURE_AUTHORITY_HOST": cloud}).nodes
    assert cloud in node["kubernetes:route"]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("token: s3cret", "token: *s3cret", "not the YAML"),
        ("  user:\n    token", "  usr:\n    token", "Expected key user"),
        ("    user: test", "    user: nobody", "nobody"),
        ("current-context: test", "", "no current-context"),
        ("current-context: test", "current-context: gone", "gone"),
        ("server: https://", "server: https://me:s3cret@", "address"),
        ("users:\n- name", "users: 5\nx:\n- name", "malformed"),
    ],
)
def test_a_faulty_kubeconfig_is_named_but_not_quoted(source, kubeconfig, sent, old, new, cause):
    path = Path(kubeconfig())
    path.write_text(path.read_text().replace(old, new))
    source(config_file=path).assert_failed(3, cause)
    assert "s3cret" not in source(config_file=path, debug=True).stderr


def test_a_helper_gets_its_own_settings_and_none_of_rundecks(
    source, kubeconfig, helper, sent, tmp_path
):
    script = 'echo "$KUBERNETES_EXEC_INFO" >info; ' + prints_token("$1.$OWN.$SERVER.$RD_PRIVATE_PW")
    user = helper(
        script, args=["arg"], env=[{"name": "OWN", "value": "own"}], provideClusterInfo=True
    )
    source(config_file=kubeconfig(user=user), environment={"SERVER": "kept", "RD_PRIVATE_PW": "pw"})
    assert sent() == ["Bearer arg.own.kept."]
    assert f'"server": "{URL}"' in (tmp_path / "info").read_text()


@pytest.mark.parametrize(
    ("script", "more", "cause"),
    [
        ("echo SSO session expired >&2; exit 9", {}, "exit code 9: SSO session expired"),
        ("echo s3cret", {}, "neither a token nor a certificate"),
        ("""echo '{"status": {}}'""", {}, "neither a token nor a certificate"),
        ("", {"command": "no-such-helper"}, "Cannot run the credential helper no-such-helper"),
    ],
)
def test_a_failing_helper_sends_nothing(source, kubeconfig, helper, sent, script, more, cause):
    run = source(config_file=kubeconfig(user=helper(script, **more)))
    run.assert_failed(3, cause)
    assert sent() == []
    assert "s3cret" not in run.stderr


COUNTING = "echo >>runs; n=$(($(wc -l <runs))); "


def test_a_token_that_is_rejected_between_pages_is_renewed(
    source, kubeconfig, helper, sent, canned
):
    canned.get(PODS, [{"json": page([], "t")}, {"status_code": 401}, {"json": GOOD}])
    run = source(config_file=kubeconfig(user=helper(COUNTING + prints_token("$n"))))
    assert run.names == ["solo-app"]
    assert sent() == ["Bearer 1", "Bearer 1", "Bearer 2"]


def test_a_token_past_its_time_is_not_sent(source, kubeconfig, helper, sent):
    expired = prints_token("$n", ', "expirationTimestamp": "2020-01-01T00:00:00Z"')
    source(config_file=kubeconfig(user=helper(COUNTING + expired)))
    assert sent() == ["Bearer 2"]


@pytest.fixture
def tls_server(serve, authority, tmp_path):
    def start(name):
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(
            tmp_path / "server.pem"
        )
        return serve(lambda request: request.reply(GOOD), tmp_path / "server.pem")

    return start


def test_tls_is_verified_unless_turned_off(source, tls_server, tmp_path, pauses):
    ca_file, other = tmp_path / "ca.crt", tmp_path / "other:6443.crt"
    trustme.CA().cert_pem.write_to_path(other)
    settings = {"url": tls_server("127.0.0.1").url, "token": "t"}
    source(**settings).assert_failed(5, "TLS failed", "ssl_ca_cert")
    bundle = {"REQUESTS_CA_BUNDLE": str(ca_file)}
    source(ssl_ca_cert=other, environment=bundle, **settings).assert_failed(5, "TLS failed")
    assert pauses == []
    for run in (source(ssl_ca_cert=ca_file, **settings), source(verify_ssl=False, **settings)):
        assert (run.names, run.stderr) == (["solo-app"], "")


def test_a_certificate_for_another_address_is_refused(source, tls_server, tmp_path):
    url = tls_server("127.0.0.2").url
    refused = source(url=url, token="s3cret", ssl_ca_cert=tmp_path / "ca.crt")
    refused.assert_failed(5, "TLS failed", "mismatch")


@pytest.mark.parametrize("proxied", [False, True])
def test_server_name_inline_ca_and_proxy(source, kubeconfig, tls_server, serve, authority, proxied):
    servers, proxy = {"test": tls_server("k8s.test").url}, serve(tunnel)
    cluster = {"certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode()}
    cluster |= {"proxy-url": proxy.url} if proxied else {}
    source(config_file=kubeconfig(servers, cluster=cluster)).assert_failed(5, "TLS failed")
    named = kubeconfig(servers, cluster=cluster | {"tls-server-name": "k8s.test"})
    assert source(config_file=named).names == ["solo-app"]
    assert bool(proxy.requests) == proxied


def test_a_proxy_password_stays_out_of_the_nodes(cluster, sent):
    run = cluster(environment={"HTTPS_PROXY": "http://me:pr0xy@proxy.test:3128"}, debug=True)
    assert run.names == ["solo-app"]
    assert "pr0xy" not in run.stdout + run.stderr


def test_an_empty_field_is_one_that_is_absent(source, kubeconfig, helper, sent):
    status = {
        "token": "t",
        "clientCertificateData": "",
        "clientKeyData": "",
        "expirationTimestamp": None,
    }
    user = helper(f"echo '{json.dumps({'status': status})}'", args=None, env=[], installHint="")
    user |= {"token": "", "client-certificate": "", "auth-provider": {"name": "", "config": None}}
    assert source(config_file=kubeconfig(user=user, cluster={"proxy-url": ""})).code == 0


@pytest.mark.parametrize("variable", [{"name": "X"}, {"name": "X", "value": None}])
def test_a_helpers_variable_with_no_value_is_empty(source, kubeconfig, helper, sent, variable):
    user = helper(prints_token("t${X-unset}"), env=[variable])
    assert source(config_file=kubeconfig(user=user)).code == 0
    assert sent() == ["Bearer t"]


def test_an_entry_that_is_empty_and_unused(source, kubeconfig, sent):
    path = Path(kubeconfig())
    config = yaml.safe_load(path.read_text())
    path.write_text(json.dumps(config | {"users": [None, {"user": {}}, *config["users"]]}))
    assert source(config_file=path).code == 0
