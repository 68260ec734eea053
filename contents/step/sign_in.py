"""Which cluster a step reaches for its node, and with which token."""

import os

from ..auth.listed_by import CONFIG_FILE, KEY_PATH, SignInMethod
from ..auth.sign_in import methods_by_cluster, token_in
from ..errors import BadCredentials, NothingRan
from ..settings.source import ExecutorSettings, SignInSettings
from .node import StepNode


def method_for(node: StepNode, own: SignInSettings) -> tuple[SignInMethod, str]:
    """How to sign in to the node's cluster, and the bearer token if that way needs one.

    The step's own settings choose the cluster only if the node does not name one.
    """
    method = node.listed_by.method
    if node.listed_by.route_error:
        raise NothingRan(f"{node.listed_by.route_error}. Check the source's routes setting.")
    if method != SignInMethod():
        if node.listed_by.config_file != node.config_file:
            raise _mixed(CONFIG_FILE)
        os.environ.update(method.environment)
        return method, _token_for(node, own) if method.url else ""
    if node.config_file:
        return SignInMethod(node.config_file), ""
    [method] = methods_by_cluster(own).values()
    return method, token_in(own)


def _token_for(node: StepNode, own: SignInSettings) -> str:
    listed_by = node.listed_by
    # Rundeck fetches the key that a node names only for an executor or a copier.
    if listed_by.key_path and isinstance(own, ExecutorSettings):
        if listed_by.key_path != node.key_path:
            raise _mixed(KEY_PATH)
        if not own.node_token:
            raise BadCredentials(
                f"Rundeck could not read the key {listed_by.key_path}. "
                "Check that it exists, and that an ACL lets this job's user read it."
            )
        return own.node_token
    if own.url == listed_by.method.url and token_in(own):
        return token_in(own)
    if not isinstance(own, ExecutorSettings):
        raise BadCredentials(
            f"There is no token for {listed_by.method.url}. In the project's configuration, "
            "give this step that url and a token_storage_path."
        )
    raise BadCredentials(
        f"There is no token for {listed_by.method.url}. Add {KEY_PATH}=keys/... to the source's "
        "Default attributes (its attributes setting), "
        "or give the executor and the copier that url and a token."
    )


def _mixed(attribute: str) -> BadCredentials:
    return BadCredentials(
        f"This node's {attribute} is not its source's: two sources may give nodes one name. "
        "Add ${default:cluster} to nodename_format, and set it only in Default attributes."
    )
