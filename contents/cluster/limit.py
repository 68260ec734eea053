"""The one limit on how much a reply or a saved file may hold."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..errors import NotAPodList

# 150,000 pods, which is Kubernetes' own limit, take about 1 GiB in one reply.
MAX_BYTES = 2 * 1024**3
# More than this waits on disk, so that input without an end costs no memory.
IN_MEMORY = 32 * 1024**2
CHUNK = 1024**2


def read_limited(chunks: Iterable[bytes], announced_size: int, origin: str) -> bytes:
    too_large = NotAPodList(
        f"{origin} is larger than the limit of {MAX_BYTES / 1024**3:g} GiB. "
        "Check that it is a pod list, and select fewer pods."
    )
    if announced_size > MAX_BYTES:
        raise too_large
    with tempfile.SpooledTemporaryFile(IN_MEMORY) as spool:
        for chunk in chunks:
            if spool.tell() + len(chunk) > MAX_BYTES:
                raise too_large
            try:
                spool.write(chunk)
            except OSError as error:
                raise NotAPodList(
                    f"{origin} does not fit in {tempfile.gettempdir()}: {error.strerror}. "
                    "Make room there, or select fewer pods."
                ) from None
        spool.seek(0)
        return spool.read()


@contextmanager
def within_parser_limits(origin: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise NotAPodList(f"{origin} is nested too deeply to be a pod list.") from None
    except MemoryError:
        raise NotAPodList(f"{origin} does not fit in memory. Select fewer pods.") from None
