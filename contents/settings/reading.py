"""How a setting is declared, and how its value is read as people type it."""

import re
from collections.abc import Callable, Mapping
from dataclasses import field, fields
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from ..errors import BadSetting, log
from ..text import QUANTITY, closest, excerpt, items, printable
from ..workloads.workload import SPELLINGS, Workload, qualified

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


Settings = TypeVar("Settings", bound="DataclassInstance")

YES, NO = ("true", "yes", "on", "1"), ("false", "no", "off", "0")
A_WEEK = 7 * 24 * 3600
LONGEST_TEXT = 500
# The input is kept in the container's /dev/shm until the command starts, and that usually holds 64
# MB.
LARGEST_INPUT = 16 * 1024**2
UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 24 * 3600}
# What Rundeck leaves in a setting in place of an option that it does not know.
_UNEXPANDED = re.compile(r"\$\{|@[a-z]+\.[\w.-]+@|^\$RD_\w+$")


def refuse_first(mistakes: Mapping[str, object]) -> None:
    if made := [message for message, is_made in mistakes.items() if is_made]:
        raise BadSetting(made[0])


def setting(
    about: str, parse: Callable[[str], object] = str, blank: object = "", *, trim: bool = True
) -> Any:
    metadata = {"about": about, "parse": parse, "trim": trim}
    return field(default_factory=lambda: blank, metadata=metadata)


def switch(about: str, *, blank: bool = False) -> Any:
    return setting(about, boolean, blank)


def read_settings(
    kind: type[Settings], environment: Mapping[str, str], flags: Mapping[str, object] | None = None
) -> Settings:
    """Read settings from flags and from RD_CONFIG_ variables. A flag wins over a variable.

    A flag whose value is not text has been parsed already.
    """
    _warn_of_misspelt([declared.name for declared in fields(kind)], environment)
    values: dict[str, Any] = {}
    for declared in fields(kind):
        name = declared.name
        text = (flags or {}).get(name, environment.get(f"RD_CONFIG_{name.upper()}", ""))
        try:
            if not isinstance(text, str):
                values[name] = text
            elif text.strip():
                text = text.strip() if declared.metadata["trim"] else text
                values[name] = declared.metadata["parse"](text)
        except BadSetting as error:
            raise BadSetting(f"{name}: {error}") from None
    return kind(**values)


def _warn_of_misspelt(known: list[str], environment: Mapping[str, str]) -> None:
    """Warn of a variable that is close to a setting's name.

    A misspelt selector would otherwise widen the list without a word. Other unknown variables may
    be Rundeck's own.
    """
    expected = {*known, "project"}  # Rundeck sets RD_CONFIG_PROJECT for every node source.
    for variable in environment:
        prefix, _, name = variable.lower().partition("rd_config_")
        if not prefix and name not in expected and (near := closest(name, known)):
            log.warning("There is no setting %s. Did you mean %s?", name, near)


def choice(about: str, default: str, *others: str) -> Any:
    about = f"{about}: {default} (default), {', '.join(others)}"
    return setting(about, one_of(default, *others), default)


def boolean(text: str) -> bool:
    if text.lower() not in YES + NO:
        raise BadSetting(f'"{text}" is neither on ({", ".join(YES)}) nor off ({", ".join(NO)}).')
    return text.lower() in YES


def keyword(text: str) -> str:
    return re.sub("[-_ ]", "", text.lower())


def environment_name(text: str) -> str:
    if "=" in text:
        raise BadSetting("It only chooses how to sign in. Give a command its --variables, or -e.")
    return keyword(text)


def seconds(text: str) -> float:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+) *s?", text)
    if not match or not float(match[1]):
        raise BadSetting(f'"{text}" is not a number of seconds above 0, such as 60.')
    # Sockets and locks refuse a timeout that is too long, so it is cut to a week.
    return min(float(match[1]), A_WEEK)


def namespaces(text: str) -> tuple[str, ...]:
    for name in items(text):
        if not re.fullmatch("[a-z0-9-]+", name):
            raise BadSetting(
                f'"{name}" is not a namespace name, which has only a-z, 0-9 and "-". '
                "Put commas between names."
            )
    return tuple(dict.fromkeys(items(text)))


def label_keys(text: str) -> tuple[str, ...]:
    keys = tuple(key.removeprefix("labels:") for key in items(text))
    for key in keys:
        if not re.fullmatch(r"([a-z0-9.-]+/)?[A-Za-z0-9][\w.-]*", key, re.ASCII):
            raise BadSetting(
                f'"{key}" is not the key of a label, such as app.kubernetes.io/instance. '
                "Put commas between keys."
            )
    return keys


def selector(text: str) -> str:
    return ",".join(items(text))


def field_selector(text: str) -> str:
    # Spaces around an operator are removed. The server would take them as part of the value, and
    # match nothing.
    return re.sub(" *(!=|==?) *", r"\1", selector(text))


def server_url(text: str) -> str:
    """The server's address in a standard spelling, so that two addresses can be compared."""
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        usual_port = {"https": 443, "http": 80}[url.scheme]
        host = url.netloc.lower().removesuffix(f":{usual_port}")
        if url.hostname and url.port != 0 and not re.search(r"[\s@?#]", text):
            return f"{url.scheme}://{host}{url.path.rstrip('/')}"
    except (ValueError, KeyError):
        pass
    # The message does not repeat the address, since that may hold a password.
    raise BadSetting("The server's address must look like https://k8s.example:6443.")


def workload_id(text: str) -> Workload:
    """Read NAMESPACE/KIND/NAME. With just KIND/NAME, the namespace is left blank for the caller."""
    match = re.fullmatch(
        r"(?:([a-z0-9-]+) */ *)?([a-z0-9]+)(?:\.v[0-9]\w*)?(?:\.([a-z0-9.-]*))?"
        r" */ *([a-z0-9][a-z0-9.-]*)",
        text.lower(),
    )
    if not match or not (match[1] or match[2] in SPELLINGS or closest(match[2], SPELLINGS, 0.85)):
        raise BadSetting(f'"{text}" is not NAMESPACE/KIND/NAME, such as prod/deployment/billing.')
    namespace, kind, group, name = match.groups("")
    # Any kind may own pods, so an unknown kind is refused only if it is close to a known one.
    if kind not in SPELLINGS and (near := closest(kind, SPELLINGS, 0.85)):
        raise BadSetting(f'There is no kind "{kind}". Did you mean {SPELLINGS[near].lower()}?')
    return Workload(namespace, qualified(SPELLINGS.get(kind, kind), group), name)


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        for choice in choices:
            if keyword(choice) == keyword(text):
                return choice
        raise BadSetting(f'"{text}" is not one of: {", ".join(choices)}.')

    return parse


def expanded(text: str) -> str:
    if _UNEXPANDED.search(text):
        raise BadSetting(f'"{text}" was not replaced by a value. Check the name of the option.')
    return text


def short_text(text: str) -> str:
    if len(text) > LONGEST_TEXT:
        raise BadSetting(f"It has {len(text):,} characters, and may have {LONGEST_TEXT}.")
    return text


def task_name(text: str) -> str:
    # Case and spacing are ignored, so that "Migrate" does not run again what "migrate" has run.
    return short_text(" ".join(printable(expanded(text)).casefold().split()))


def run_id(text: str) -> str:
    if not re.fullmatch("[0-9a-f]{1,16}", text.lower()):
        raise BadSetting(f'"{excerpt(text)}" is not the start of a run\'s id, such as 632bbe35.')
    return text.lower()


def image_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9]([\w./:@+-]*\w)?", expanded(text), re.ASCII):
        hint = "The container has a setting of its own." if "=" in text else "Is an option blank?"
        raise BadSetting(f'"{text}" is not an image, such as billing:1.4.2. {hint}')
    return text


def count(text: str) -> int:
    if not re.fullmatch("[0-9]{1,9}", expanded(text)):
        raise BadSetting(f'"{text}" is not a whole number, such as 3.')
    return int(text)


def line_count(text: str) -> int | None:
    return None if text.lower() in ("all", "-1") else count(text)


def duration(text: str) -> int:
    parts = re.findall("([0-9]{1,6})([smhd]?)", compact := text.lower().replace(" ", ""))
    total = sum(int(number) * UNITS[unit] for number, unit in parts)
    if not total or not re.fullmatch("[0-9]{1,6}|([0-9]{1,6}[smhd])+", compact):
        raise BadSetting(f'"{text}" is not a length of time, such as 90s, 10m, 1h30m or 2d.')
    return total


def file_path(text: str) -> str:
    # Spaces may be part of a file's name, so they are removed only before a leading / or ~.
    text = re.sub(r"^\s+(?=[/~])", "", text).strip("\r\n")
    if not expanded(text).isprintable():
        raise BadSetting("A path must be on one line, such as /tmp/dump.sql.")
    return text


def shell_text(text: str) -> str:
    # A browser sends a form's line breaks as CRLF. The CR is removed, because a shell would take it
    # for part of a word.
    return text.replace("\r\n", "\n")


def timeout(text: str) -> float:
    return min(duration(text), A_WEEK) if re.search("[mhd]", text.lower()) else seconds(text)


def time_limit(text: str) -> int:
    return 0 if text.lower() == "none" else duration(text)


def memory(text: str) -> str:
    # Kubernetes would take 512 for 512 bytes, and 512m for half a byte, so both are refused.
    match = re.fullmatch(QUANTITY, compact := text.replace(" ", ""))
    if not match or match[2] in list("num") or float(match[1]) < (1e-3 if match[2] else 1e6):
        raise BadSetting(f'"{text}" is not an amount of memory, such as 512Mi or 2Gi.')
    return compact


def cpu(text: str) -> str:
    match = re.fullmatch(QUANTITY, compact := text.replace(" ", ""))
    if not match or match[2] not in (None, "m") or not float(match[1]):
        raise BadSetting(f'"{text}" is not a number of CPUs, such as 2, 0.5 or 250m.')
    return compact


def input_text(text: str) -> bytes:
    return shell_text(text).encode(errors="surrogateescape")


def variables(text: str) -> dict[str, str]:
    lines = enumerate(shell_text(text).removeprefix("\ufeff").split("\n"), 1)
    return dict(
        variable(line, number)
        for number, line in lines
        if line.strip() and not line.strip().startswith("#")
    )


def variable(text: str, number: int) -> tuple[str, str]:
    match = re.fullmatch(r"(?s)\s*(?:export +)?([A-Za-z_][A-Za-z0-9_]*)(?: += *|=)(.*)", text)
    if not match:
        # The message does not repeat the entry, since that may be a password.
        raise BadSetting(
            f'Entry {number} is not NAME=value. A name has letters, digits and "_", '
            "and does not start with a digit."
        )
    return match[1], match[2]
