"""Reading back what an earlier run wrote, which people and merges may have changed since."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import PurePath

from abtest.errors import AbtestError, file_refusal
from abtest.report import SIGNATURE
from abtest.report.edits import analyses_of
from abtest.result import FORMAT, Result

REFUSED = ".refused.txt"

_UNSIGNED_REFUSAL = re.compile(rb"[^\n]+\.ya?ml:\d+: ")
"""How the refusals that version 0.2.0 left in repositories begin."""


def is_ours(name: str, content: bytes) -> bool:
    if name.endswith(".json"):
        return b'"spec_hash"' in content
    if name.endswith(REFUSED) and _UNSIGNED_REFUSAL.match(content):
        return True
    return SIGNATURE.encode() in content


def refusal_file(text: str) -> str:
    return f"{text}\n\n{SIGNATURE}\n"


def parse_refusal(content: bytes) -> str | None:
    """None for a file that only has the name of a refusal."""
    if not is_ours(REFUSED, content):
        return None
    text = content.decode(errors="replace").replace("\r\n", "\n")
    return text.replace(SIGNATURE, "").strip()


def parse_report(content: bytes, file: str) -> Result | None:
    """None for JSON that is something else. Raises for a report that cannot be read."""
    if not is_ours(".json", content):
        return None
    content = content.removeprefix(b"\xef\xbb\xbf")
    with blaming(file):
        try:
            result = Result.from_json(content)
        except ValueError:
            _require_known_format(json.loads(content)["format"], file)
            raise
        _require_known_format(result.format, file)
        _try_untyped_parts(result)
    return result


@contextmanager
def blaming(file: PurePath | str) -> Iterator[None]:
    """For work on a stored report. Its fields can have the right types and still not agree."""
    try:
        yield
    except (AbtestError, OSError):
        raise
    except Exception:
        message = "is damaged, perhaps by an edit or a merge. Restore it from git, or delete it."
        raise file_refusal(file, message) from None


def _require_known_format(version: int, file: str) -> None:
    if version > FORMAT:
        raise file_refusal(file, "was written by a newer abtest. Upgrade to read it.")


def _try_untyped_parts(result: Result) -> None:
    """Raises now whatever a later reader of the dates or the spec would."""
    start = result.progress.start if result.progress else None
    for day in filter(None, [result.as_of, result.read_until, start]):
        date.fromisoformat(day[:10])
    analyses_of(result.spec, result.spec)
    if not (result.recommendation.reasons and result.spec["data"]) or "\0" in (
        result.spec_file or ""
    ):
        raise ValueError
