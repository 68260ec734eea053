"""Read a kubeconfig, through the Kubernetes client. It is never written."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock
from typing import Any

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader, KubeConfigMerger
from oauthlib.oauth2 import OAuth2Error
from requests import RequestException
from urllib3.exceptions import HTTPError

from ..deadline import Deadline
from ..errors import BadCredentials, BadSetting
from ..settings import server_url
from .credentials import Credentials, authorization_in, tls_context
from .helper import with_helper

IMPERSONATION = ("as", "as-groups", "as-uid", "as-user-extra")
# The client shares its temporary certificate files, and names one before it has written it.
_ONE_LOAD_AT_A_TIME = Lock()


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


class Kubeconfig:
    """One file, or several joined by colons as in KUBECONFIG."""

    def __init__(self, paths: str) -> None:
        self.paths = os.pathsep.join(absolute(path) for path in paths.split(os.pathsep) if path)
        with self._reading():
            merger = KubeConfigMerger(self.paths)
            self._config, self._files = merger.config, merger.config_files.values()
            if self._config is None:
                raise ConfigException("no such file")
            self.contexts = [str(each["name"]) for each in self._config.value["contexts"]]

    @property
    def current_context(self) -> str:
        # Of several files, kubectl believes the first and the Python client the last.
        named = {str(name) for file in self._files if (name := file.get("current-context"))}
        if len(named) != 1:
            raise BadCredentials(
                f"The kubeconfig {self.paths} has {'more than one' if named else 'no'} "
                "current-context. Set one with kubectl config use-context, or set contexts."
            )
        return named.pop()

    def server(self, context: str) -> str:
        with self._reading():
            return server_url(self._part_of(context, "cluster")["server"])

    def has_helper(self, context: str) -> bool:
        with self._reading():
            return "exec" in (self._part_of(context, "user") or ())

    def sign_in(self, context: str, deadline: Deadline) -> Credentials:
        with self._reading():
            cluster, user = self._part_of(context, "cluster"), self._part_of(context, "user")
            account = user.value if user else {}
            if any(account.get(key) for key in IMPERSONATION):
                raise BadCredentials(
                    f"The context {context} impersonates another user (as, as-groups), which is "
                    "not supported: requests would go out with the account's full rights. "
                    "Use that user's own credentials."
                )
            # Taken out, so that the client does not run it.
            helper, loaded = account.pop("exec", None), Configuration()
            with _ONE_LOAD_AT_A_TIME:
                KubeConfigLoader(self._config, context, config_base_path=None).load_and_set(loaded)
            credentials = Credentials(
                self.server(context),
                tls_context(
                    loaded.ssl_ca_cert,
                    verify=loaded.verify_ssl,
                    cert_file=loaded.cert_file,
                    key_file=loaded.key_file,
                ),
                authorization_in(loaded),
                server_name=cluster.safe_get("tls-server-name"),
                proxy_url=cluster.safe_get("proxy-url"),
            )
            if credentials.authorization or not helper:
                return credentials
            folder = os.path.dirname(user.path)
            return with_helper(credentials, helper, cluster.value, folder, deadline)

    def _part_of(self, context: str, part: str) -> Any:
        """A context's cluster or user. It needs no user where a local proxy signs in."""
        names = self._config["contexts"].get_with_name(context)["context"]
        if part == "user" and not names.safe_get("user"):
            return None
        return self._config[f"{part}s"].get_with_name(names[part])[part]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Report a faulty file without quoting it, as the libraries' own messages do."""
        try:
            yield
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = f"line {line} is not the YAML of a kubeconfig"
        except (ConfigException, BadSetting) as error:
            cause = re.sub(r"/\{.*\}", "", str(error), flags=re.DOTALL).rstrip(".")
        except (HTTPError, RequestException, OAuth2Error) as error:
            cause = f"its auth-provider cannot renew the token ({type(error).__name__})"
        except OSError as error:
            cause = f"{error.strerror}: {error.filename}"
        except (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError):
            cause = "it is not a kubeconfig in UTF-8, or an entry in it is malformed"
        else:
            return
        raise BadCredentials(
            f"Cannot load the kubeconfig {self.paths}: {cause}. "
            "Check config_file, and that kubectl can use the file as Rundeck's user."
        ) from None
