"""Decide how a step reaches its node's cluster. A token goes only to the URL it belongs to."""

import os

from ..errors import BadCredentials
from ..route import CONFIG_FILE, KEY_PATH, Access
from ..settings import Step
from ..target import Target
from .access import clusters, token_in


def access_to(target: Target, own: Step) -> tuple[Access, str]:
    """The way to the cluster, and its token. The node's own cluster wins over the executor's."""
    access = target.route.access
    if access != Access():
        if target.route.config_file != target.config_file:
            raise _mixed(CONFIG_FILE)
        os.environ.update(access.environment)
        return access, _token_for(target, own) if access.url else ""
    if target.config_file:
        return Access(target.config_file), ""
    [access] = clusters(own).values()
    return access, token_in(own)


def _token_for(target: Target, own: Step) -> str:
    route = target.route
    if route.key_path:
        if route.key_path != target.key_path:
            raise _mixed(KEY_PATH)
        if not own.node_token:
            raise BadCredentials(
                f"Rundeck could not read the key {route.key_path}. "
                "Check that it exists, and that an ACL lets this job's user read it."
            )
        return own.node_token
    if own.url == route.access.url and token_in(own):
        return token_in(own)
    raise BadCredentials(
        f"There is no token for {route.access.url}. Add {KEY_PATH}=keys/... to the source's "
        "Default attributes (its attributes setting), "
        "or give the executor and the copier that url and a token."
    )


def _mixed(attribute: str) -> BadCredentials:
    return BadCredentials(
        f"This node's {attribute} is not its source's: two sources may give nodes one name. "
        "Add ${default:cluster} to nodename_format, and set it only in Default attributes."
    )
