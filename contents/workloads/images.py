"""Compare images by their names, and by the digests that their pods report."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ..errors import NothingRan
from .pod import Pod
from .workload import containers_of, has_finished

_NAME = re.compile(r"(?:(localhost|[^/]*[.:][^/]*)/)?([^:@]*):?([^@]*)@?(.*)")


class _Parts(NamedTuple):
    host: str
    path: str
    tag: str
    digest: str


def _parts(image: str) -> _Parts:
    match = _NAME.fullmatch(image)
    return _Parts(*match.groups("")) if match else _Parts("", image, "", "")


def names_its_code(image: str) -> bool:
    return (parts := _parts(image)).tag not in ("", "latest") or bool(parts.digest)


def check_names_its_code(image: str) -> None:
    if not names_its_code(image):
        raise NothingRan(
            f"once_per: the name of the image {image} does not tell which code it has. Give the "
            "image a version tag or a digest, or set once_per=key. With image left blank, "
            "once_per=revision also runs the task after each rollout."
        )


def short_name(image: str) -> str:
    """The last part of an image's name, with its tag. A mirror's copy of the image has the same."""
    parts = _parts(image)
    return f"{parts.path.rpartition('/')[2]}:{parts.tag or parts.digest}"


def is_copy_of(found: str, wanted: str) -> bool:
    """Whether found is the wanted image.

    A webhook may have moved it to a mirror, or added a digest.
    """
    ours, theirs = _parts(wanted), _parts(found)
    if ours.digest:
        is_same_version = ours.digest == theirs.digest
    else:
        is_same_version = (ours.tag or "latest") == (theirs.tag or "latest")
    return is_same_version and _mirrors(theirs, ours)


def _mirrors(theirs: _Parts, ours: _Parts) -> bool:
    # A mirror is another registry, and may put more folders before the image's path.
    is_moved = ours.host != theirs.host and theirs.path.endswith(f"/{ours.path}")
    return ours.path == theirs.path or is_moved


def of_same_repository(image: str, others: Sequence[str]) -> list[str]:
    """The others that are versions of this image or, if none is, of a mirror's copy of it."""
    ours, theirs = _parts(image), {each: _parts(each) for each in others}
    exact = [name for name, its in theirs.items() if (its.host, its.path) == (ours.host, ours.path)]
    return exact or [n for n, its in theirs.items() if _mirrors(its, ours) or _mirrors(ours, its)]


def is_same_code(recorded: str, wanted: str) -> bool:
    """Whether a run in the recorded image counts for the wanted image.

    A recorded tag never counts for an image that is named by its digest, because the tag may have
    moved since.
    """
    # This is a shortcut for the usual mismatch, since status compares the image of every line.
    if recorded[-4:] != wanted[-4:] and "@" not in recorded:
        return False
    return is_copy_of(recorded, wanted) or ("@" not in wanted and is_copy_of(wanted, recorded))


def digests_in(pods: Sequence[Pod], container: str, image: str) -> list[str]:
    """The digests that these pods' containers have for an image, from the newest pod to the oldest.

    If pods of several revisions have the image, only the revision of the newest pod counts.
    """
    alike = [
        each
        for each in containers_of(pod for pod in pods if not (pod.deleting or has_finished(pod)))
        if each.container.digest and is_copy_of(each.container.image or "", image)
        if container in ("", each.container.name)
    ]
    # A sidecar that a webhook has added may pass for the main container. So if no main container
    # has the image, any container that has it counts.
    found = [each for each in alike if each.is_main] or alike
    found.sort(key=lambda each: (each.pod.created, each.container.started), reverse=True)
    newest = (each for each in found if each.pod.revision == found[0].pod.revision)
    return list(dict.fromkeys(each.container.digest for each in newest))
