"""An oidc auth-provider whose issuer accepts each refresh token once."""

import base64
import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import requests
import yaml

from ..scripts import run_source
from ..tokens import jwt

IDP = "https://idp.test"
DISCOVERY, TOKEN = f"{IDP}/.well-known/openid-configuration", f"{IDP}/token"


@pytest.fixture
def issuer(serve, authority, tmp_path):
    def respond(request):
        form = dict(parse_qsl(request.body.decode()))
        if request.command == "GET":
            return request.reply({"token_endpoint": f"{server.url}/token"})
        is_known = request.headers["Authorization"] == "Basic YXBwOnB3" or "client_id" in form
        if not is_known or form["refresh_token"] != f"refresh-{server.renewals}":
            return request.reply(
                {
                    "error": "invalid_grant",
                    "error_description": f"{form['refresh_token']} is spent",
                },
                400,
            )
        server.renewals += 1
        tokens = {"id_token": jwt(server.expiry), "refresh_token": f"refresh-{server.renewals}"}
        return request.reply(tokens)

    pair = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    pair.write_to_path(tmp_path / "issuer.pem")
    server = serve(respond, tmp_path / "issuer.pem")
    server.renewals, server.expiry = 0, 2**33
    return server


@pytest.fixture
def expired(kubeconfig, issuer, live, tmp_path):
    def write(**changes):
        config = {"id-token": jwt(1), "refresh-token": "refresh-0", "idp-issuer-url": issuer.url}
        config |= {"client-id": "app", "client-secret": "pw"}
        config |= {"idp-certificate-authority": str(tmp_path / "ca.crt")} | changes
        user = {"auth-provider": {"name": "oidc", "config": config}}
        return Path(kubeconfig({"test": live.url}, user))

    return write


@pytest.mark.parametrize("client", [{}, {"client-secret": None}], ids=["secret", "public"])
def test_each_new_refresh_token_is_saved_and_nothing_else_changes(
    source, expired, issuer, tmp_path, client
):
    path, link, issuer.expiry = expired(**client), tmp_path / "link", 2
    path.write_text(f"{path.read_text()}noted: 2026-01-05T08:00:00Z\n")
    path.chmod(0o640)
    link.symlink_to(path)
    before = path.read_text()
    assert [source(config_file=link).code for _ in range(2)] == [0, 0]
    expected = before.replace("refresh-0", "refresh-2").replace(jwt(1), jwt(2))
    assert yaml.safe_load(path.read_text()) == yaml.safe_load(expected)
    assert "noted: 2026-01-05T08:00:00Z" in path.read_text()
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


def test_sources_that_start_together_renew_once(expired, issuer, live):
    path = expired()
    with ThreadPoolExecutor() as pool:
        codes = list(pool.map(lambda _: run_source(config_file=path).code, range(4)))
    assert codes == [0] * 4
    assert issuer.renewals == 1
    assert live.tokens == {jwt(2**33)}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"idp-certificate-authority": None}, "CERTIFICATE_VERIFY_FAILED"),
        ({"refresh-token": "spent"}, "400"),
    ],
)
def test_a_failed_renewal_leaves_the_file(source, expired, issuer, live, changes, cause):
    before = (path := expired(**changes)).read_text()
    source(config_file=path).assert_failed(3, "auth-provider", cause)
    assert path.read_text() == before
    assert issuer.renewals == 0
    assert live.tokens == set()


@pytest.mark.parametrize(
    ("call", "number"),
    [("tempfile.mkstemp", errno.EROFS), ("os.fsync", errno.ENOSPC), ("os.replace", errno.EBUSY)],
)
def test_no_token_is_spent_if_the_next_could_not_be_saved(
    source, expired, issuer, monkeypatch, call, number
):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    before = (path := expired()).read_text()
    monkeypatch.setattr(call, fail)
    source(config_file=path).assert_failed(3, os.strerror(number), "not renewed")
    assert issuer.requests == []
    assert path.read_text() == before
    assert list(path.parent.glob(".kubernetes-workloads-*")) == []
    assert source(config_file=expired(**{"id-token": jwt(2**33)})).code == 0


def test_an_issuer_on_this_machine_is_reached_without_the_proxy(source, expired, issuer, serve):
    plain, proxy = serve(issuer.respond), serve(lambda request: request.reply({}, 502))
    issuer.url = plain.url
    run = source(config_file=expired(), environment={"http_proxy": proxy.url})
    assert run.code == 0
    assert issuer.renewals == 1
    assert proxy.requests == []


@pytest.mark.parametrize(
    "respell", [lambda text: json.dumps(yaml.safe_load(text), indent="\t"), "{}---\n".format]
)
def test_a_kubeconfig_as_kubectl_accepts_it_is_read_and_renewed(source, expired, issuer, respell):
    path = expired()
    path.write_text(respell(path.read_text()))
    assert [source(config_file=path).code for _ in "12"] == [0, 0]
    assert issuer.renewals == 1


@pytest.fixture
def renew(source, expired, requests_mock):
    """List the pods with a token that has expired, and whose issuer is requests_mock."""
    requests_mock.get(DISCOVERY, json={"token_endpoint": TOKEN})

    def run(environment=None, **changes):
        run.path = expired(**{"idp-issuer-url": f"{IDP}/"} | changes)
        return source(config_file=run.path, environment=environment)

    return run


def test_what_the_issuer_is_sent(renew, requests_mock, live, tmp_path):
    (tmp_path / "netrc").write_text("default login me password mine\n")
    requests_mock.post(TOKEN, json={"id_token": jwt(2**33)})
    environment = {"NETRC": str(tmp_path / "netrc"), "https_proxy": "http://proxy.test:3128"}
    assert renew(environment, **{"client-secret": "p:w é"}).code == 0
    discovery, exchange = requests_mock.request_history
    assert "Authorization" not in discovery.headers
    assert base64.b64decode(exchange.headers["Authorization"][6:]) == b"app:p%3Aw+%C3%A9"
    assert exchange.text == "grant_type=refresh_token&refresh_token=refresh-0"
    assert exchange.timeout == 30
    assert list(exchange.proxies.values()) == ["http://proxy.test:3128"]
    assert live.tokens == {jwt(2**33)}
    assert "refresh-0" in renew.path.read_text()


def test_an_issuer_that_wants_the_client_in_the_form(renew, requests_mock):
    made = {"status_code": 201, "json": {"id_token": jwt(2**33)}}
    requests_mock.post(TOKEN, [{"status_code": 401}, made])
    assert renew().code == 0
    assert "Authorization" not in requests_mock.last_request.headers
    assert requests_mock.last_request.text.endswith("&client_id=app&client_secret=pw")


def refusal(status, error, **more):
    return {"status_code": status, "json": {"error": error, **more}}


@pytest.mark.parametrize(
    ("answers", "cause"),
    [
        (
            [refusal(400, "invalid_grant", error_description="refresh-0 is spent")],
            "HTTP 400 (invalid_grant: [token] is spent). Check",
        ),
        (
            [refusal(400, "invalid_grant"), refusal(401, "invalid_client")],
            "HTTP 400 (invalid_grant), then HTTP 401 (invalid_client)",
        ),
        ([{"status_code": 502, "text": "<html>"}], "HTTP 502. Check"),
        ([{"status_code": 307, "headers": {"Location": "http://idp.test/token"}}], "HTTP 307"),
        ([{"json": {"access_token": "a"}}], "there is no id_token"),
        ([{"text": "<html>"}], "Expecting value"),
        ([{"exc": requests.ConnectTimeout("too slow")}], "too slow"),
    ],
)
def test_an_exchange_that_fails(renew, requests_mock, live, answers, cause):
    requests_mock.post(TOKEN, answers)
    renew().assert_failed(3, cause)
    assert {each.url for each in requests_mock.request_history} == {DISCOVERY, TOKEN}
    assert live.tokens == set()
    assert jwt(1) in renew.path.read_text()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ({"json": {"token_endpoint": "http://idp.test/token"}}, "others could read a refresh"),
        ({"json": {}}, "there is no token_endpoint"),
        ({"status_code": 404}, "HTTP 404"),
    ],
)
def test_no_refresh_token_is_sent_without_a_safe_endpoint(renew, requests_mock, answer, cause):
    requests_mock.get(DISCOVERY, **answer)
    renew().assert_failed(3, cause)
    assert requests_mock.call_count == 1


def test_an_issuers_authority_need_not_be_a_root(
    source, expired, issuer, serve, authority, tmp_path
):
    child = authority.create_child_ca()
    child.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "2.pem")
    issuer.url = serve(issuer.respond, tmp_path / "2.pem").url
    trusted = {"idp-certificate-authority-data": base64.b64encode(child.cert_pem.bytes()).decode()}
    assert source(config_file=expired(**trusted)).code == 0
    assert issuer.renewals == 1


def test_a_malformed_proxy_is_not_quoted(source, expired):
    path, proxy = expired(**{"idp-issuer-url": IDP}), "http://alice:s3c/ret@proxy.test:3128"
    refused = source(config_file=path, environment={"https_proxy": proxy})
    refused.assert_failed(3, "proxy is malformed")
    assert "s3c" not in refused.stderr
