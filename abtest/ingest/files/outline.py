"""One quick pass over a text file's bytes, for what decides how it may be read."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

MOST_LINE_BYTES = 16 * 10**6
MOST_JSON_LINE_BYTES = 128 * 10**6
"""A whole JSON document may be one line."""

# Short files give a detector too little to tell other code pages apart; those need `encoding`.
_DETECTED = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK_BYTES = 2**18
_ALL_BUT_QUOTES_AND_BREAKS = bytes(set(range(256)) - set(b'"\n'))


class Outline(NamedTuple):
    encoding: str | None
    """None if the bytes are not text."""
    has_long_line: bool
    has_open_quotes: bool
    """Whether some line has an odd number of quotes, and so may run on into the next."""
    has_loose_numbers: bool
    """Whether it has text like 1_2, which DuckDB would take for a number."""


def outline_of(path: Path, encoding: str | None, most_line_bytes: int) -> Outline:
    sample, has_long_line, has_open_quotes, has_loose_numbers = b"", False, False, False
    with path.open("rb") as file:
        while not has_long_line and (block := file.read(_BLOCK_BYTES)):
            unfinished = len(block) - 1 - block.rfind(b"\n")
            rest = file.readline(most_line_bytes - unfinished + 1)
            if len(rest) + unfinished > most_line_bytes and b"\r" not in rest:
                has_long_line, rest = True, b""
            block += rest
            # Only accents and zero bytes tell the encoding, and the first may come late.
            if not sample and (b"\0" in block or not block.isascii()):
                sample = block
            has_open_quotes = has_open_quotes or _has_open_quotes(block)
            has_loose_numbers = has_loose_numbers or _has_loose_numbers(block)
    encoding = encoding or _encoding_of(sample)
    # What follows a line past the limit was not read, and may hold anything.
    return Outline(encoding, has_long_line, has_open_quotes, has_loose_numbers or has_long_line)


def _encoding_of(sample: bytes) -> str | None:
    import chardet

    return chardet.detect(sample, include_encodings=_DETECTED, max_bytes=2**20)["encoding"]


def _has_open_quotes(lines: bytes) -> bool:
    if b'"' not in lines:
        return False
    marks = lines.translate(None, _ALL_BUT_QUOTES_AND_BREAKS)
    return 2 * marks.count(b'""') != marks.count(b'"')


def _has_loose_numbers(lines: bytes) -> bool:
    codes = np.frombuffer(lines, np.uint8)
    if b"_" in lines:
        is_digit = codes - np.uint8(ord("0")) < 10
        if (is_digit[:-2] & (codes[1:-1] == ord("_")) & is_digit[2:]).any():
            return True
    return b"+" in lines and bool(((codes[:-1] == ord("+")) & (codes[1:] == ord("-"))).any())
