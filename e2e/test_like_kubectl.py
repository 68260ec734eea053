"""For each field of a kubeconfig's user and cluster, we send what kubectl sends."""

import base64
import json
import socket
import socketserver
import ssl
import subprocess
import threading

import pytest
import trustme

from contents.tests.pods import page
from contents.tests.scripts import run_source
from contents.tests.servers import Server, carry, tunnel
from contents.tests.tokens import jwt

TOKEN = {"token": "inline"}
CA = {"certificate-authority": "ca.crt"}
PAIR = {"client-certificate": "client.pem", "client-key": "client.pem"}
OIDC = {"id-token": jwt(2**33), "client-id": "a", "idp-issuer-url": "https://127.0.0.1:1"}
HELPER = {"apiVersion": "client.authentication.k8s.io/v1", "command": "./helper"}
HELPER |= {"interactiveMode": "Never", "args": ["a b"], "env": [{"name": "OWN", "value": "1"}]}
EXTENSIONS = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "x"}}]
IMPERSONATION = {"as": "zoë", "as-uid": "7", "as-groups": ["a", "b, c"]}
IMPERSONATION["as-user-extra"] = {"example.com/reason": ["one", "two"]}
USERS = {
    "token": TOKEN,
    "tokenFile": {"tokenFile": "token"},
    "token beside tokenFile": TOKEN | {"tokenFile": "token"},
    "token beside a missing tokenFile": TOKEN | {"tokenFile": "absent"},
    "token beside an empty tokenFile": TOKEN | {"tokenFile": "empty"},
    "an empty token": {"token": "", "tokenFile": "token"},
    "password": {"username": "ada", "password": "pw"},
    "username alone": {"username": "ada"},
    "certificate": PAIR,
    "certificate data": {
        "client-certificate-data": "@client.pem",
        "client-key-data": "@client.pem",
    },
    "certificate and token": PAIR | TOKEN,
    "nulls beside a certificate": PAIR | dict.fromkeys(["username", "password", "token", "exec"]),
    "empty data beside files": PAIR | {"client-certificate-data": "", "client-key-data": ""},
    "impersonation": TOKEN | IMPERSONATION,
    "oidc": {"auth-provider": {"name": "oidc", "config": OIDC}},
    "token beside oidc": TOKEN | {"auth-provider": {"name": "oidc", "config": OIDC}},
    "exec": {"exec": HELPER},
    "exec with cluster info": {"exec": HELPER | {"provideClusterInfo": True}},
    "token beside exec": TOKEN | {"exec": HELPER},
    "certificate beside exec": PAIR | {"exec": HELPER},
    "extensions": TOKEN | {"extensions": EXTENSIONS},
}
CLUSTERS = {
    "CA data": {"certificate-authority-data": "@ca.crt"},
    "only an intermediate": {"certificate-authority": "intermediate.crt"},
    "empty CA data": CA | {"certificate-authority-data": "", "proxy-url": "", "extensions": None},
    "insecure": {"insecure-skip-tls-verify": True},
    "insecure is false": CA | {"insecure-skip-tls-verify": False},
    "server name": CA | {"tls-server-name": "k8s.test"},
    "a path": CA | {"server": "https://127.0.0.1:@port/k8s/clusters/c-1/"},
    "no compression": CA | {"disable-compression": True},
    "http proxy": CA | {"proxy-url": "@http"},
    "socks5 resolves the name": CA | {"server": "https://k8s.test:@port", "proxy-url": "@socks"},
}
REFUSED = {
    "another CA": (TOKEN, {"certificate-authority": "other.crt"}),
    "another server name": (TOKEN, CA | {"tls-server-name": "other.test"}),
    "groups with no user": (TOKEN | {"as-groups": ["a"]}, CA),
    "a missing tokenFile": ({"tokenFile": "absent"}, CA),
    "a certificate with no key": ({"client-certificate": "ca.crt"}, CA),
}
TABLE = {name: (user, CA | {"extensions": EXTENSIONS}) for name, user in USERS.items()}
TABLE |= {name: (TOKEN, cluster) for name, cluster in CLUSTERS.items()} | REFUSED


class Socks(socketserver.StreamRequestHandler):
    """Takes only a name, and connects it to loopback."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        assert self.rfile.read(4)[3] == 3
        self.rfile.read(self.rfile.read(1)[0])
        port = int.from_bytes(self.rfile.read(2), "big")
        with socket.create_connection(("127.0.0.1", port)) as far:
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            carry(self.connection, far)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made, root = tmp_path_factory.mktemp("kubeconfigs"), trustme.CA()
    intermediate = root.create_child_ca()
    for name, pem in {
        "ca.crt": root.cert_pem,
        "other.crt": trustme.CA().cert_pem,
        "intermediate.crt": intermediate.cert_pem,
        "server.pem": intermediate.issue_cert(
            "127.0.0.1", "k8s.test"
        ).private_key_and_cert_chain_pem,
        "client.pem": root.issue_cert("client").private_key_and_cert_chain_pem,
    }.items():
        pem.write_to_path(made / name)
    (made / "token").write_text("from-file\n")
    (made / "empty").touch()
    answer = json.dumps(HELPER | {"kind": "ExecCredential", "status": {"token": "helped"}})
    script = f'echo "[\\"$1$OWN\\", $KUBERNETES_EXEC_INFO]" >{made}/asked; echo \'{answer}\''
    (made / "helper").write_text(f"#!/bin/sh\n{script}\n")
    (made / "helper").chmod(0o755)
    return made


@pytest.mark.parametrize("name", TABLE)
def test_the_server_sees_the_same(name, folder, request):
    seen = []

    def respond(request):
        told = ("authorization", "impersonate", "accept-encoding")
        headers = {(key.lower(), value) for key, value in request.headers.items()}
        headers = {each for each in headers if each[0].startswith(told) and each[1] != "identity"}
        if request.path.split("?")[0].endswith("/version"):
            proxy.requests.clear()
            return request.reply({})
        asked = folder / "asked"
        helped = asked.exists() and json.loads(asked.read_text())
        asked.unlink(missing_ok=True)
        certificate, proxied = request.connection.getpeercert(), len(proxy.requests)
        seen.append((request.path.split("?")[0], headers, certificate, helped, proxied))
        proxy.requests.clear()
        return request.reply(page(), **{"Content-Type": "application/json"})

    server, proxy = Server(respond, folder / "server.pem", folder / "ca.crt"), Server(tunnel)
    server.socket.context.verify_mode = ssl.CERT_OPTIONAL
    socks = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks)
    threading.Thread(target=socks.serve_forever, args=[0.01], daemon=True).start()
    for stop in (server.stop, proxy.stop, socks.shutdown):
        request.addfinalizer(stop)

    user, cluster = TABLE[name]
    text = json.dumps(
        {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.url} | cluster}],
            "users": [{"name": "u", "user": user}],
        }
    )
    values = {"port": server.server_port, "http": proxy.url}
    values["socks"] = f"socks5://127.0.0.1:{socks.server_address[1]}"
    values |= {
        f: base64.b64encode((folder / f).read_bytes()).decode() for f in ("ca.crt", "client.pem")
    }
    for placeholder, value in values.items():
        text = text.replace(f"@{placeholder}", str(value))
    (folder / "config").write_text(text)
    files = f"{folder}/empty:{folder}/absent:{folder}/config"

    prefix = "/k8s/clusters/c-1" if name == "a path" else ""
    kubectl = ["env", f"KUBECONFIG={files}", "kubectl", "get", "--raw", f"{prefix}/api/v1/pods"]
    theirs = subprocess.run(kubectl, stdin=subprocess.DEVNULL).returncode == 0
    ours = run_source(environment={"KUBECONFIG": files})
    assert theirs == (name not in REFUSED)
    assert (ours.code == 0) == theirs, ours.stderr
    assert len(seen) == (2 if theirs else 0)
    assert seen[1:] == seen[:1]
