"""The settings for signing in, and those of the node source, the executor and the copier."""

from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from functools import cached_property

from ..nodes.attributes import Attributes, canonical, full_name
from ..nodes.mapping import Mapping as AttributeMapping
from ..nodes.mapping import Tag, parse_defaults, parse_mappings, parse_tags
from ..nodes.nodename import Template, parse_template
from ..nodes.routes import Route, parse_route_by, parse_routes
from ..text import items
from . import reading as values
from .reading import namespaces, refuse_first, seconds, selector, setting, switch


@dataclass(frozen=True, repr=False)
class SignInSettings:
    config_file: str = setting("path of a kubeconfig")
    url: str = setting("the API server, for signing in with a token", values.server_url)
    token: str = setting("bearer token for url")
    token_storage_path: str = setting("the token, as Rundeck reads it from key storage")
    ssl_ca_cert: str = setting("path of the CA certificate for url")
    verify_ssl: bool = switch("verify the certificate of url (on unless false)", blank=True)
    env: str = setting("incluster signs in as the pod's service account", values.environment_name)
    interpreter: str = setting("Python to run under")
    debug: bool = switch("log each request, and a traceback on failure")


@dataclass(frozen=True, repr=False)
class ClusterSettings(SignInSettings):
    contexts: tuple[str, ...] = setting("kubeconfig contexts, globs or alias=context", items, ())
    timeout: float = setting("seconds for the whole run (300)", seconds, 300)


@dataclass(frozen=True, repr=False)
class Selection:
    """The settings that say which pods of a namespace are nodes.

    A node passes them on to its steps.
    """

    namespace_selector: str = setting("only namespaces with these labels", selector)
    label_selector: str = setting("only pods with these labels", selector)
    field_selector: str = setting("only pods with these fields", values.field_selector)
    running: bool = switch("only containers whose status is running")
    one_per_workload: bool = switch("only the best pod, as a node that stands for its workload")
    main_container_only: bool = switch("only the main container of each pod")
    include_sidecars: bool = switch("also list native sidecars")
    group_by: tuple[str, ...] = setting(
        "number the pods that share a label as one group", values.label_keys, ()
    )


@dataclass(frozen=True, repr=False)
class Source(Selection, ClusterSettings):
    namespace_filter: tuple[str, ...] = setting("only these namespaces", namespaces, ())
    exclude_namespaces: tuple[str, ...] = setting("all but these namespaces", namespaces, ())
    nodename_format: Template | None = setting("template for node names", parse_template, None)
    mapping: tuple[AttributeMapping, ...] = setting(
        "attributes from others: NAME.selector=ATTRIBUTE", parse_mappings, ()
    )
    attributes: Attributes = setting("key=value words for every node", parse_defaults, {})
    tags: tuple[Tag, ...] = setting("fixed tags, and tag.selector=ATTRIBUTE", parse_tags, ())
    annotations: tuple[str, ...] = setting("annotation keys or globs to expose", items, ())
    node_details: bool = switch("add zone, pool and CPU type from the Kubernetes Node")
    emoticon: bool = switch("put a sign before the status")
    set_executor: bool = switch("name this plugin's executor and copier on every node")
    include_idle: bool = switch("also list idle workloads, which have no pod")
    route_by: str = setting("the attribute that picks a route, as in labels:access", parse_route_by)
    routes: tuple[Route, ...] = setting("VALUE CONTEXT NAMESPACE...; ...", parse_routes, ())
    include_tasks: bool = switch("add tasks:NAME, with the workload's state for each task")
    from_cache: bool = switch("read the pods from the API server's cache")
    use_cache: bool = switch("another name for from_cache")
    pods_file: str = setting("read a saved pod list instead of a cluster; - is stdin")

    def __post_init__(self) -> None:
        prefix, _, key = self.route_by.partition(":")
        mistakes = {
            "routes: set route_by too, or no node would take a route.": self.routes and not key,
            f"route_by: add {key} to annotations, or no node would have it.": (
                prefix == "annotations" and not any(fnmatchcase(key, g) for g in self.annotations)
            ),
            "route_by: nodes have their namespace's labels only with namespace_selector.": (
                prefix == "namespace_labels" and not self.namespace_selector
            ),
        }
        refuse_first(mistakes)

    @property
    def selection(self) -> Selection:
        return Selection(**{each.name: getattr(self, each.name) for each in fields(Selection)})

    @property
    def attributes_read(self) -> dict[str, str]:
        """Each attribute that a setting reads, with the name of a setting that reads it."""
        template = self.nodename_format
        named = {
            "nodename_format": template.attributes if template else (),
            "mapping": [each.source for each in self.mapping if each.source],
            "tags": [tag.text for tag in self.tags if tag.is_selector],
            "group_by": [f"labels:{key}" for key in self.group_by],
            "route_by": filter(None, [self.route_by]),
        }
        return {name: setting for setting in named for name in named[setting]}

    @cached_property
    def private_annotations(self) -> list[str]:
        """The keys of annotations that a setting reads, but that the nodes do not show."""
        parts = (name.partition(":") for name in self.attributes_read)
        keys = (key for prefix, _, key in parts if prefix == "annotations")
        return [key for key in keys if not any(fnmatchcase(key, g) for g in self.annotations)]

    @cached_property
    def annotation_globs(self) -> tuple[str, ...]:
        # A key with a wildcard is left out. As a pattern it would match other annotations, and the
        # nodes would show them.
        exact = (key for key in self.private_annotations if not set(key) & set("*?["))
        return (*self.annotations, *exact)

    def spelt_out(self) -> "Source":
        """These settings with each attribute's full name, such as default:namespace."""
        own, mapping = set(self.attributes), []
        for each in self.mapping:
            mapping.append(each._replace(source=full_name(each.source, own)))
            own.add(each.name)
        tags = (t._replace(text=full_name(t.text, own)) if t.is_selector else t for t in self.tags)
        if template := self.nodename_format:
            names = tuple(full_name(name, own) for name in template.attributes)
            template = template._replace(attributes=names)
        return replace(self, mapping=tuple(mapping), tags=tuple(tags), nodename_format=template)


@dataclass(frozen=True, repr=False)
class Options(Source):
    attribute: str = setting("whose values to offer", canonical, "default:workload_id")
    timeout: float = setting("seconds for the whole run (15)", seconds, 15)


@dataclass(frozen=True, repr=False)
class ExecutorSettings(SignInSettings):
    shell: str = setting("shell in the container")
    forward_options: bool = switch("give the command RD_OPTION_* and RD_JOB_*")
    node_token: str = setting("the node's own token, as Rundeck reads it from key storage")
