"""Files to bytes, and bytes to text."""

import os
import sys
from pathlib import Path

from glmmkit.errors import InputError

FilePath = str | os.PathLike[str]

MAX_FILE_BYTES = 4 * 2**30
ENCODINGS = ["utf_8", "utf_16", "cp1252", "gb18030", "cp1251"]


def display_name(path: FilePath) -> str:
    """What messages call the file."""
    return "standard input" if path == "-" else os.fspath(path)


def read_bytes(path: FilePath) -> bytes:
    """The content of a local file, or of standard input for "-"."""
    name = display_name(path)
    if "://" in name:
        raise InputError(f"{name}: only local files are read; download it first")
    try:
        if path == "-":
            raw = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        elif (file := Path(path).expanduser()).is_dir():
            raise InputError(f"{name} is a folder, not a file")
        elif file.is_file() and file.stat().st_size > MAX_FILE_BYTES:
            raw = None
        else:
            with file.open("rb") as stream:  # a pipe has no size to ask for
                raw = stream.read(-1 if file.is_file() else MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}") from None
    if raw is None or len(raw) > MAX_FILE_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_FILE_BYTES / 2**30:g} GiB")
    return raw


def decode(raw: bytes, name: str, encoding: str | None = None) -> str:
    """The text in `raw`, without a byte-order mark. `name` says where it came from."""
    if encoding is None:
        from charset_normalizer import from_bytes

        match = from_bytes(raw, cp_isolation=ENCODINGS).best()
        if match is None:
            raise InputError(f"{name} is not text in a usual encoding; name it with --encoding")
        return str(match)
    try:
        return raw.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InputError(f"--encoding: {encoding!r} is not a known encoding") from None
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}, line {line}: not {encoding} text; check --encoding") from None


def read_text(path: FilePath, encoding: str | None = None) -> str:
    """The text of a file, with every line ending as a line feed."""
    return unix_lines(decode(read_bytes(path), display_name(path), encoding))


def unix_lines(text: str) -> str:
    """`text` with the line endings of Windows and of old Macs replaced."""
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
