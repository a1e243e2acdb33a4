"""Writes the parts of the manual that the code knows: ``python docs/generate.py``.

A page asks for a part with the lines ``<!-- generated: NAME -->`` and ``<!-- end -->``. The tests
fail if what stands between them is out of date.
"""

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from deteval._io.format import get_format
from deteval._io.formats import FORMATS
from deteval._utils.codes import REFUSAL, SECTIONS, Code
from deteval.cli.commands import COMMANDS
from deteval.cli.help import typed
from deteval.cli.options import add_scoring_options
from deteval.cli.parser import Parser
from deteval.cli.settings import flags_by_key

MARKED = re.compile(r"^<!-- generated: (\S+) -->\n.*?^<!-- end -->$", re.M | re.S)
IN_LOOP = {"warns": "", "undefined": "; in a loop, undefined", "raises": "; in a loop too"}
SIDES = {None: "both", "gt": "labels", "dt": "detections"}
PAGES = {  # on which the commands are described
    "#eval": "eval",
    "audit.md": "audit",
    "ci.md": "check",
    "classification.md": "classify",
    "compare.md": "compare diff",
    "converting.md": "convert",
    "diagnose.md": "diagnose",
    "models.md": "predict profile tradeoff",
    "protocols.md": "explain",
    "report.md": "report view",
    "segmentation.md": "panoptic semantic",
    "thresholds.md": "thresholds tune apply",
    "video.md": "track",
}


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


def commands() -> str:
    rows = []
    for name, job in COMMANDS.items():
        page = next(page for page, names in PAGES.items() if name in names.split())
        rows.append([f"[`{name}`]({page})", f"{job[0].upper()}{job[1:]}."])
    return table(["Command", "Job"], rows)


def flags() -> str:
    add_scoring_options(parser := Parser(), has_score=True)
    rows = []
    for action in parser._actions:
        flag = action.option_strings[0] if action.choices else typed(action)
        choices = ", ".join(f"`{choice}`" for choice in action.choices or ())
        rows.append([f"`{flag}`", f"{choices}: {action.help}" if choices else action.help])
    return table(["Flag", "Meaning"], rows)


def settings() -> str:
    return textwrap.fill(", ".join(f"`{key}`" for key in sorted(flags_by_key())), 100)


PARTS = {part.__name__: part for part in (codes, commands, flags, formats, settings)}


def filled(marked: re.Match[str]) -> str:
    return f"<!-- generated: {marked[1]} -->\n\n{PARTS[marked[1]]()}\n\n<!-- end -->"


def pages() -> dict[Path, str]:
    """Return the text that each page with generated parts should have."""
    texts = {page: page.read_text("utf-8") for page in Path(__file__).parent.glob("*.md")}
    return {page: MARKED.sub(filled, text) for page, text in texts.items() if MARKED.search(text)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
