"""What a waiting script is sent to make it start a command."""

import os
import shlex
from collections.abc import Mapping
from typing import NamedTuple

from ..kill import was_killed
from .channel import Channel, ConnectionLost
from .strict import strictly

FRAME_BYTES = 256 * 1024


class Launch(NamedTuple):
    command: str
    variables: Mapping[str, str]
    input: bytes = b""
    # In seconds, and 0 for none.
    time_limit: int = 0
    # Otherwise only the last command of the text decides its exit code, as with ssh.
    stops_at_a_failure: bool = False

    def send(self, channel: Channel) -> None:
        """If this fails, the end has not left this machine, and the command cannot start."""
        channel.send(self._line)
        for start in range(0, len(self.input), FRAME_BYTES):
            if was_killed():
                raise ConnectionLost("the job was killed")
            channel.send(self.input[start : start + FRAME_BYTES])

    @property
    def _line(self) -> bytes:
        text, options, pipe_test = map(
            shlex.quote,
            strictly(self.command) if self.stops_at_a_failure else (self.command, "", ""),
        )
        exports = (f"export {shlex.quote(f'{n}={v}')}; " for n, v in self.variables.items())
        line = (
            f"kw_size={len(self.input)} kw_limit={self.time_limit} "
            f"kw_options={options} kw_pipe_test={pipe_test}; "
            f'kw_become() {{ {"".join(exports)}exec "$@" -c {text}; }}'
        )
        # Every line break is inside single quotes, which are closed around the variable.
        return os.fsencode(line.replace("\n", "'\"$kw_newline\"'") + "\n")
