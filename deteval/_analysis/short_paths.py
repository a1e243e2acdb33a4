"""Removes folders and URLs' queries from output that others will see, as they may be secret."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from deteval._detection.scores import DetectionScores

_NAME = re.compile(r"[^/\\]+")
_SEPARATOR = r"[/\\]+"
# A folder's name may have a few words, but runs on past neither punctuation nor a file's name.
_FOLDER = r"(?:[^\s/\\]*[^\s/\\,:;.](?<!\.\w{3})(?<!\.\w{4}) ){0,5}[^\s/\\]+"
_FIRST_FOLDER = r"""(?:[^\s/\\'"(\[=][^\s/\\"=]*)?"""
# Between quotes, a long path has had its middle replaced by dots, perhaps within a folder's name.
_QUOTED_FOLDERS = r"(?<=(?<!\w)')[^']*[/\\](?:[^'/\\]*\.\.\.)?(?=[^'/\\]+/?')"
_NO_PATH = r"\d+/\d+|n/a|docs/\w+\.md"
# A URL's query may be a signature. Where a quoted URL was shortened, its "?" may be gone already.
_QUERY = re.compile(r"""\?[\w.%-]+=[^\s'"]*|(?<=\.\.\.)[^\s'"?]*[&=][^\s'"]*""")
_CUT_URL = re.compile(r"(?<=')(https?://[^'\s]*?\.\.\.)(?![^'\s]*\.\w{3,4}')[^'\s]*")


def shortest_endings(paths: Sequence[str]) -> list[str]:
    """Return the shortest ending of each path that tells it from the others.

    >>> shortest_endings(["/data/old/dt.json", "/data/new/dt.json", "/data/best.json"])
    ['old/dt.json', 'new/dt.json', 'best.json']
    """
    paths = [_QUERY.sub("", path) if "?" in path else path for path in paths]
    starts = {path: [name.start() for name in _NAME.finditer(path)] for path in paths}
    endings: dict[str, str] = {}
    pending = list(starts)
    while pending:
        for path in pending:
            start = starts[path].pop() if starts[path] else 0
            endings[path] = path[start:].rstrip("/\\") or path
        uses = Counter(endings[path] for path in pending)
        pending = [path for path in pending if uses[endings[path]] > 1 and starts[path]]
    # What is still alike differs only at the ends, as /a/b does from a/b.
    uses = Counter(endings.values())
    return [endings[path] if uses[endings[path]] == 1 else path for path in paths]


class PathShortener:
    """Shortens the paths in the messages about some results.

    Their inputs, and `other_paths`, are known exactly. Any other path is recognised by its
    separators, and keeps its last name.
    """

    def __init__(self, results: Sequence[DetectionScores], other_paths: Iterable[str] = ()) -> None:
        sides = [rows for one in results for rows in (one.matches.truth, one.matches.detections)]
        paths = list(other_paths)
        for rows in sides:
            paths += [rows.origin.name, *rows.metadata.image_folders]
            paths += rows.metadata.paths
        self._endings = dict(zip(paths, shortest_endings(paths), strict=True))
        classes = (name for rows in sides for name in rows.classes.names)
        self._endings |= {name: name for name in classes if re.search(_SEPARATOR, name)}
        self._folders = {path[: name.end()] for path in paths for name in _NAME.finditer(path)}

    def __call__(self, message: str) -> str:
        text = _CUT_URL.sub(r"\1", _QUERY.sub("", str(message)))
        known, folders = _any_of(self._endings, text), _any_of(self._folders, text)
        pattern = (
            rf"""(?<![^\s'"(\[=])(?:(?P<known>{known}|{_NO_PATH})(?![\w/\\-]|\.\w)"""
            rf"|{_QUOTED_FOLDERS}"
            rf"|(?:{folders}|{_FIRST_FOLDER})(?:{_SEPARATOR}{_FOLDER})*{_SEPARATOR}(?=[^\s/\\]))"
        )
        return re.sub(pattern, self._shortened, text)

    def _shortened(self, match: re.Match[str]) -> str:
        """A match is either a whole name that is known, or the folders before a last name."""
        return self._endings.get(match["known"], match["known"] or "")


def _any_of(names: Iterable[str], text: str) -> str:
    """Return a pattern for the names that occur in the text, with the longest first."""
    held = sorted((name for name in names if name and name in text), key=len, reverse=True)
    return "|".join(map(re.escape, held)) or "(?!)"
