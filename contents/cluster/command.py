"""Run one command in a container: stream its output, and end it when the job is killed."""

import os
import shlex
import signal
import time
from collections.abc import Mapping
from contextlib import suppress

from .channel import STATUS, STDERR, STDOUT, Channel, ConnectionLost, read_ending
from .script import READY, REFUSED

GRACE_SECONDS = 5

# $1 is the wanted shell. The first line of stdin has the exports and the command: in the URL
# they would reach audit logs, and in this script's arguments a command's own pkill -f would match.
# A container's process outlives its client, so a watcher waits for a second line, which means
# "kill". End of file means a lost connection. Nobody reads the output then, and a full pipe would
# freeze the command, so the watcher opens the pipes' other ends through /proc and empties them.
# A signal goes to the whole session ($5 of a stat line), because timeout and shells with job
# control start process groups ($4) of their own.
# Variables start with kw_ to keep clear of the container's own.
WRAPPER = f"""\
kw_shell=${{1:-$(command -v bash || echo sh)}} kw_newline='
'
command -v "$kw_shell" >/dev/null || {{ echo "there is no shell $kw_shell" >&2; exit {REFUSED}; }}
echo {READY}
IFS= read -r kw_line || exit
eval "$kw_line"
exec 3<&0 4>&2 </dev/null 2>/dev/null
kw_signal() {{
  for kw_stat in /proc/[0-9]*/stat; do
    read -r kw_line <"$kw_stat" && set -- "$1" ${{kw_line##*) }} &&
      [ "$5" = $$ ] && [ "$4" != $$ ] && kill -"$1" "${{kw_line%% *}}"
  done
  kill -"$1" -$$
}}
(
  trap '' TERM
  if read -r kw_line; then kw_signal TERM; sleep {GRACE_SECONDS}; kw_signal KILL
  else cat </proc/$$/fd/4 & exec cat </proc/$$/fd/1; fi
) <&3 >/dev/null 4>&- &
kw_watcher=$!
(exec "$kw_shell" -c "$1" 2>&4 3<&- 4>&-)
kw_code=$?
kill -KILL $kw_watcher
wait $kw_watcher
exit $kw_code
"""


class Killed(Exception):
    """The job was killed, and the command has ended."""


def run_command(channel: Channel, command: str, exports: Mapping[str, str]) -> int:
    """Set the waiting wrapper going, and return the command's exit code."""
    killed: list[float] = []
    # Only noted here: a handler that used the socket could break into the middle of a frame.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: killed.append(time.monotonic()))

    channel.send(_first_line(command, exports))
    told_to_stop = False
    for stream, data in channel.frames():
        if stream in (STDOUT, STDERR):
            _write(stream, data)
        if stream == STATUS:
            break
        if killed and not told_to_stop:
            channel.send(b"kill\n")
            told_to_stop = True
        # Rundeck waits for ever for a script that it has killed.
        if killed and time.monotonic() > killed[0] + 3 * GRACE_SECONDS:
            raise ConnectionLost("the job was killed, but the pod did not confirm the end")

    ending = read_ending(data)
    if ending.code is None:
        raise ConnectionLost(ending.message)
    if told_to_stop and ending.code:
        raise Killed
    return ending.code


def _first_line(command: str, exports: Mapping[str, str]) -> bytes:
    statements = [f"export {shlex.quote(f'{name}={value}')}" for name, value in exports.items()]
    line = "; ".join([*statements, f"set -- {shlex.quote(command)}"])
    # Every line break is inside single quotes, which are closed around the variable.
    return os.fsencode(line.replace("\n", "'\"$kw_newline\"'") + "\n")


def _write(descriptor: int, data: bytes) -> None:
    # Rundeck closes its end as it kills us, and the command must still be told.
    with suppress(BrokenPipeError):
        while data:
            data = data[os.write(descriptor, data) :]
