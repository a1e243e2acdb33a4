"""docs/warnings.md lists exactly the codes that the source can give."""

import ast
import re
from pathlib import Path
from typing import get_args

from deteval.choices import Resize

ROOT = Path(__file__).parents[1]
CODE = re.compile(r"[a-z]+(-[a-z0-9]+)+")
# Where a code stands among the arguments of what carries one.
PLACE = {"InputError": 1, "Finding": 0, "log.warn": 0, "warn": 0, "InvalidRows": 0}
PLACE |= {"totals.warn": 0}
# Here, codes are passed through helpers too.
CHECKS = {"diagnostics", "errors", "geometry", "validation"}


def codes_in(path):
    tree = ast.parse(path.read_text())
    carriers = [tree] if CHECKS & {path.parent.name, path.stem} else []
    for call in ast.walk(tree):
        if isinstance(call, ast.Call) and (name := ast.unparse(call.func)) in PLACE:
            carriers += call.args[PLACE[name] :][:1]
            carriers += [keyword.value for keyword in call.keywords if keyword.arg == "code"]
    texts = (getattr(node, "value", None) for each in carriers for node in ast.walk(each))
    return {text for text in texts if isinstance(text, str) and CODE.fullmatch(text)}


def test_the_page_and_the_source_agree():
    page = (ROOT / "docs" / "warnings.md").read_text()
    documented = re.findall(r"^\| `([a-z][a-z0-9-]+)` \|", page, re.MULTILINE)
    given = set().union(*map(codes_in, (ROOT / "deteval").rglob("*.py")))
    assert sorted(documented) == sorted(given - set(get_args(Resize)))
