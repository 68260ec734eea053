"""The lowest versions of the packages that the plugin is tested with."""

import re
import sys

from .errors import MissingPackage

# By module: the package's name, and a version that is no newer than Ubuntu 22.04's.
LOWEST = {
    "kubernetes": ("kubernetes", "12.0.1"),
    "requests": ("requests", "2.25.1"),
    "urllib3": ("urllib3", "1.26.5"),
    "websocket": ("websocket-client", "1.2.3"),
    "yaml": ("PyYAML", "5.3.1"),
}


def check_versions() -> None:
    """Only of those that are loaded, since a step that does without a package starts faster."""
    for module, (package, lowest) in LOWEST.items():
        found = getattr(sys.modules.get(module), "__version__", lowest)
        if _numbers(found) < _numbers(lowest):
            raise MissingPackage(
                f"{sys.executable} has {package} {found}, but the plugin needs {lowest} or newer, "
                "so upgrade it, or name another Python in the interpreter setting."
            )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
