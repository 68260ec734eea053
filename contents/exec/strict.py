"""Make a failure in any line or pipe of a shell's text count. See kw_check in prelude.sh.

Older versions of dash have no pipefail, so they may run only a text that has no pipe.
"""

import re

# Only comments and other set commands may come first, so this is never inside quotes.
_OPTS_OUT = re.compile(
    r"\A((?:\s|#.*\n|set [-+\w ]*(?:[;\n]|#.*\n))*set [-+\w ]*\+\w*o +)pipefail\b"
)
_TOKENS = re.compile(r"\\.|\|\||\||\b(?:eval|trap)\b")
# "do" is a syntax error where a command starts, and plain text in quotes and in case patterns.
# eval and trap run quoted text, so beside them any bar may be a pipe.
_BREAKS_A_PIPE = {"|": "|do|", "eval": "do", "trap": "do"}


def strictly(text: str) -> tuple[str, str, str]:
    """The text to run, the shell's options, and a text that parses only if this one has no pipe.

    The shell's own parser is asked, since only it can tell a pipe from a quoted bar.
    """
    # Without pipefail, even turning it off is an error. No script is affected by ignoreeof.
    text, opts_out = _OPTS_OUT.subn(r"\1ignoreeof", text)
    if opts_out:
        return text, "-e", ""
    has_a_bar = "|" in _TOKENS.findall(text)
    broken = _TOKENS.sub(lambda found: _BREAKS_A_PIPE.get(found[0], found[0]), text)
    return text, "-e -o pipefail", broken if has_a_bar else ""
