"""Writes the parts of the manual that the code knows. The tests fail if a page is out of date.

Run it after a change to the table of codes: ``python docs/generate.py``.
"""

from pathlib import Path

from deteval._utils.codes import REFUSAL, SECTIONS, Code

MARK = "<!-- docs/generate.py writes the rest of this page. -->\n"
IN_LOOP = {"warns": "", "undefined": "; in a loop, undefined", "raises": "; in a loop too"}


def effect_of(code: Code) -> str:
    return code.effect.value + (IN_LOOP[code.in_loop] if code.effect is REFUSAL else "")


def codes() -> str:
    lines = []
    for title, section in SECTIONS.items():
        lines += ["", f"### {title}", "", "| Code | Effect | Meaning | What to do |"]
        lines.append("| --- | --- | --- | --- |")
        for name, code in section.items():
            lines.append(f"| `{name}` | {effect_of(code)} | {code.meaning} | {code.remedy} |")
    return "\n".join(lines) + "\n"


def pages() -> dict[Path, str]:
    """Return the text that each generated page should have."""
    page = Path(__file__).with_name("warnings.md")
    return {page: page.read_text("utf-8").partition(MARK)[0] + MARK + codes()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
