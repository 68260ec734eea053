"""A step reaches the cluster that listed its node, and sends a token nowhere else."""

import trustme

from ..fake_cluster import FakeCluster
from ..tokens import prints_token

KEY = "kubernetes:token_storage_path"


def test_a_token_goes_only_where_it_belongs(live, node_of, execute, serve):
    elsewhere = FakeCluster(serve, live.pods, live.folder)
    by_url = {"config_file": "", "url": live.url, "token": "source"}
    keyed, plain = node_of(attributes=f"{KEY}=keys/a", **by_url), node_of(**by_url)
    own = {"url": elsewhere.url, "token": "own"}

    execute(plain, **own).assert_failed(255, f"no token for {live.url}")
    execute(keyed, **own).assert_failed(255, "could not read the key keys/a")
    # Rundeck merged this node with one of the same name from another source.
    execute(plain | {KEY: "keys/b"}, node_token="b").assert_failed(255, "no token")
    execute(keyed | {KEY: "keys/b"}, node_token="b").assert_failed(255, "two sources")
    assert live.tokens == set()

    assert execute(keyed, node_token="a\n", **own).code == 0
    assert live.tokens == {"a"}
    assert execute(plain, url=f"{live.url}/", token="own").code == 0
    assert live.tokens == {"a", "own"}
    assert elsewhere.tokens == set()


def test_a_node_keeps_its_context_when_the_current_one_changes(
    live, node_of, execute, serve, kubeconfig
):
    node, elsewhere = node_of(), FakeCluster(serve, live.pods, live.folder)
    kubeconfig({"other": elsewhere.url, "test": live.url})
    assert execute(node).code == 0
    assert elsewhere.tokens == set()
    execute(node | {"kubernetes:config_file": "/another"}).assert_failed(255, "two sources")


def test_a_step_never_reaches_another_server_than_was_listed(
    live, node_of, execute, serve, kubeconfig
):
    elsewhere = FakeCluster(serve, live.pods, live.folder)
    stronger = kubeconfig({"admin": elsewhere.url}, path="stronger")
    nodes = [node_of(), node_of(attributes=f"kubernetes:config_file={stronger}")]
    kubeconfig({"test": elsewhere.url})
    for node in nodes:
        execute(node).assert_failed(255, f"listed from {live.url}")
    assert elsewhere.tokens == set()


def test_merged_nodes_reach_the_later_sources_cluster_or_none(live, node_of, execute):
    by_file, by_url = node_of(), node_of(config_file="", url=live.url, token="t", set_executor=True)
    own = {"url": live.url, "token": "own"}
    assert execute(by_file | by_url, **own).code == 0
    assert live.tokens == {"own"}
    execute(by_url | {"kubernetes:config_file": "/official"}, **own).assert_failed(
        255, "two sources"
    )


def test_default_attributes_may_give_steps_another_kubeconfig(live, node_of, execute, kubeconfig):
    stronger = kubeconfig({"admin": live.url}, path="stronger")
    execute(node_of(attributes=f"kubernetes:config_file={stronger}"))
    assert live.tokens == {"s3cret-admin"}


def test_a_helper_is_found_with_none_of_the_servers_environment(
    live, source, execute, kubeconfig, helper, tmp_path
):
    path = kubeconfig({"test": live.url}, helper(prints_token("$HOME"), command="helper"))
    [node, *_] = source(config_file=path, environment={"PATH": str(tmp_path), "HOME": "/rd"}).nodes
    assert execute(node).code == 0
    assert live.tokens == {"/rd"}


def test_the_official_plugins_nodes(live, execute, kubeconfig):
    node = {"default:name": "web-1", "default:namespace": "prod", "default:container_name": "app"}
    execute(node, url=live.url, token="own", node_token="stray")
    execute(
        node | {"kubernetes:config_file": kubeconfig({"node": live.url})}, url=live.url, token="x"
    )
    assert (live.started, live.tokens) == (["web-1/app"] * 2, {"own", "s3cret-node"})


def test_exec_verifies_the_server_and_shows_the_client_certificate(
    live, execute, kubeconfig, serve, authority, tmp_path
):
    for name, issuer in (("server", authority), ("client", authority), ("fake", trustme.CA())):
        pair = issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        pair.write_to_path(tmp_path / f"{name}.pem")

    def respond(request):
        if swap:
            # The list was genuine. Whoever answers the next connection is not.
            request.server.socket.context.load_cert_chain(tmp_path / "fake.pem")
        live.respond(request)

    server = serve(respond, tmp_path / "server.pem", tmp_path / "ca.crt")
    user = {"client-certificate": "client.pem", "client-key": "client.pem"}
    path = kubeconfig({"test": server.url}, user, {"certificate-authority": "ca.crt"})
    node, swap = {"default:namespace": "prod", "default:name": "web-0"}, False
    assert execute(node, config_file=path).code == 0
    swap = True
    execute(node, config_file=path).assert_failed(255, "TLS failed")
    assert live.started == ["web-0/app"]
