"""Reads text and TOML files that people write, forgiving their editor's encoding, letter case and decimal commas."""

import re
import tomllib
from pathlib import Path
from typing import Any

import charset_normalizer

from fermtwin.twin.errors import InputError

MAX_TOML_BYTES = 1_000_000
MAX_KEY_PARTS = 20  # The parser's time grows with the square of a dotted key's parts.
_KEY = re.compile(r"^[ \t\xa0]*\w+[ \t\xa0]*=[ \t\xa0]*", re.MULTILINE)  # Web pages put no-break spaces around it.
_DECIMAL_COMMA = re.compile(r"^([ \t]*\w+[ \t]*=[ \t]*-?\d+),(\d\d?[ \t]*(?:#.*)?)$", re.MULTILINE)


def read_text(path: Path, most_bytes: int) -> str:
    """Return a file's text, with every line ending as a newline. Its errors leave naming the file to the caller."""
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(data) > most_bytes:
        raise InputError(f"too large: the limit is {most_bytes // 10**6} MB")
    return decoded(data)


def decoded(data: bytes) -> str:
    """Return the text in some bytes of UTF-8, UTF-16 or Windows-1252, with every line ending as a newline."""
    # These files have too few accents to tell one old code page from another, so only the common one is offered.
    # Valid UTF-8 is no accident, however odd its symbols look.
    matches = charset_normalizer.from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=10)
    text = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if text is None:
        raise InputError("not a text file, or in an unknown encoding: save it as UTF-8")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: Path, named_by_users: str = "") -> dict[str, Any]:
    """Return a TOML file's table with its keys in lower case, except those inside the table `named_by_users`."""
    try:
        text = _KEY.sub(lambda key: key[0].replace("\xa0", " "), read_text(path, MAX_TOML_BYTES))
        text = _DECIMAL_COMMA.sub(r"\1.\2", text)
        if any(line.partition("#")[0].partition("=")[0].count(".") > MAX_KEY_PARTS for line in text.split("\n")):
            raise RecursionError
        return _lower_keys(tomllib.loads(text), named_by_users)
    except RecursionError:
        cause = "its tables are nested too deeply"
    except tomllib.TOMLDecodeError as error:
        cause = f"cannot be read as TOML: {error}. {_hint(text, error)}"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"{path.name}: {cause}")


def _lower_keys(value: Any, named_by_users: str) -> Any:
    if isinstance(value, list):
        return [_lower_keys(item, named_by_users) for item in value]
    if not isinstance(value, dict):
        return value
    table: dict[str, Any] = {}
    for written, item in value.items():
        if (key := written.lower()) in table:
            raise InputError(f"{key:.40} is given twice")
        table[key] = item if key == named_by_users else _lower_keys(item, named_by_users)
    return table


def _hint(text: str, error: Exception) -> str:
    """Suggest how to mend the line that TOML refused. The line itself is not shown, since it may hold a password."""
    found = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(found[1]) - 1] if found else text.rpartition("\n")[2]
    if re.search("[“”„‘’]", line):
        return "Use straight quotes"
    if "\\" in line:
        return "Put a Windows path in single quotes"
    return "Write name = value, with words in quotes and numbers bare. A remark starts with #"
