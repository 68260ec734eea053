"""Decide how a step reaches its node's cluster. A token goes only to the URL it belongs to."""

import os

from ..errors import BadCredentials, NothingRan
from ..origin import CONFIG_FILE, KEY_PATH, SignInMethod
from ..settings import Connection, Executor
from ..target import Target
from .source_method import methods_by_cluster, token_in


def method_for(target: Target, own: Connection) -> tuple[SignInMethod, str]:
    """The way to the cluster, and its token. The node's own cluster wins over the step's."""
    method = target.origin.method
    if target.origin.route_error:
        raise NothingRan(f"{target.origin.route_error}. Check the source's routes setting.")
    if method != SignInMethod():
        if target.origin.config_file != target.config_file:
            raise _mixed(CONFIG_FILE)
        os.environ.update(method.environment)
        return method, _token_for(target, own) if method.url else ""
    if target.config_file:
        return SignInMethod(target.config_file), ""
    [method] = methods_by_cluster(own).values()
    return method, token_in(own)


def _token_for(target: Target, own: Connection) -> str:
    origin = target.origin
    # Rundeck reads a key that a node names only for an executor or a copier.
    if origin.key_path and isinstance(own, Executor):
        if origin.key_path != target.key_path:
            raise _mixed(KEY_PATH)
        if not own.node_token:
            raise BadCredentials(
                f"Rundeck could not read the key {origin.key_path}. "
                "Check that it exists, and that an ACL lets this job's user read it."
            )
        return own.node_token
    if own.url == origin.method.url and token_in(own):
        return token_in(own)
    if not isinstance(own, Executor):
        raise BadCredentials(
            f"There is no token for {origin.method.url}. In the project's configuration, "
            "give this step that url and a token_storage_path."
        )
    raise BadCredentials(
        f"There is no token for {origin.method.url}. Add {KEY_PATH}=keys/... to the source's "
        "Default attributes (its attributes setting), "
        "or give the executor and the copier that url and a token."
    )


def _mixed(attribute: str) -> BadCredentials:
    return BadCredentials(
        f"This node's {attribute} is not its source's: two sources may give nodes one name. "
        "Add ${default:cluster} to nodename_format, and set it only in Default attributes."
    )
