"""A spec's `path` as a Spark cluster reads it."""

import os
import re
from pathlib import Path

from abtest.errors import KeyPath, refusal
from abtest.root import ROOT, refuse_outside_root

# One letter before the colon is a Windows drive.
_URI = re.compile(r"[a-z][a-z0-9+.-]+:/", re.I)
_LOCAL_URI = re.compile(r"file:(//[^/]*)?", re.I)


def cluster_path(path: str, folder: Path, key: KeyPath) -> str:
    """`folder` is the spec's. Hadoop's URIs may have one slash, as in file:/a and dbfs:/a."""
    if _URI.match(path) and not _LOCAL_URI.match(path):
        return path
    scheme = _LOCAL_URI.match(path) if _URI.match(path) else None
    local = Path(os.path.normpath(folder / path[scheme.end() if scheme else 0 :]))
    if ROOT.get():
        # Hadoop expands these, so the text alone does not say which files they lead to.
        if re.search(r"[{\\]", local.as_posix()):
            raise refusal("cannot hold { or \\ under --root. List the files.", *key, "path")
        refuse_outside_root(local, *key, "path")
        for match in Path(local.anchor).glob(str(local.relative_to(local.anchor))):
            for file in (match, *match.rglob("*")):
                refuse_outside_root(file, *key, "path")
    return f"file:{local}"
