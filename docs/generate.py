"""Writes the parts of the manual that the code knows: ``python docs/generate.py``.

A page asks for a part with the lines ``<!-- generated: NAME -->`` and ``<!-- end -->``. The tests
fail if what stands between them is out of date.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from deteval._io.format import get_format
from deteval._io.formats import FORMATS
from deteval._utils.codes import REFUSAL, SECTIONS, Code

MARKED = re.compile(r"^<!-- generated: (\S+) -->\n.*?^<!-- end -->$", re.M | re.S)
IN_LOOP = {"warns": "", "undefined": "; in a loop, undefined", "raises": "; in a loop too"}
SIDES = {None: "both", "gt": "labels", "dt": "detections"}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(" | ".join(cells).rstrip() for cells in lines)


def effect_of(code: Code) -> str:
    return code.effect.value + (IN_LOOP[code.in_loop] if code.effect is REFUSAL else "")


def codes() -> str:
    parts = []
    for title, section in SECTIONS.items():
        rows = ([f"`{name}`", effect_of(code), code.meaning] for name, code in section.items())
        parts += [f"### {title}", table(["Code", "Effect", "Meaning"], rows)]
    return "\n\n".join(parts)


def formats() -> str:
    rows = []
    for name in sorted(FORMATS):
        entry = get_format(name)
        written = "yes" if entry.writer else ""
        rows.append([f"`{name}`", entry.summary, SIDES[entry.only_role], written])
    return table(["Format", "What it is", "Labels or detections", "Written"], rows)


PARTS = {"codes": codes, "formats": formats}


def filled(marked: re.Match[str]) -> str:
    return f"<!-- generated: {marked[1]} -->\n\n{PARTS[marked[1]]()}\n\n<!-- end -->"


def pages() -> dict[Path, str]:
    """Return the text that each page with generated parts should have."""
    texts = {page: page.read_text("utf-8") for page in Path(__file__).parent.glob("*.md")}
    return {page: MARKED.sub(filled, text) for page, text in texts.items() if MARKED.search(text)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
