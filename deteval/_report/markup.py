"""Fill the page's templates, and join its scripts and styles to it."""

from __future__ import annotations

import base64
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

import jinja2
import numpy as np

from deteval._analysis.comparison.result import qualifications
from deteval._analysis.diagnosis.advice import MEANINGS, NO_DETECTIONS, TITLES, on_cap, outcome
from deteval._analysis.intervals import MIN_IMAGES_OF_CLASS
from deteval._analysis.operating_points import describe
from deteval._analysis.short_paths import shortest_endings
from deteval._data import Id
from deteval._detection.scores import DetectionScores
from deteval._report import palette, wording
from deteval._report.analyses import Analyses
from deteval._report.explorer.data import Explorer, slice_name
from deteval._report.summary import Summary, regressions
from deteval._utils.errors import Finding
from deteval._utils.text import printable
from deteval._utils.version import __version__

MAX_LISTED_CLASSES = 2000
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SLOTS = ("advice", "two-models", "whole-set")


def page(
    explorer: Explorer,
    names: Sequence[str],
    title: str | None,
    has_pictures: bool,
    slots: Mapping[str, str] | None = None,
    parts: Sequence[tuple[str, bytes]] = (),
    left_out: Sequence[str] = (),
) -> str:
    """Render the page. Without `slots` and `parts`, it will ask its server for them."""
    result, web = explorer.models[0].result, files("deteval._report") / "web"
    # The rules for paper come last, so that they override the others.
    in_order = sorted(web.iterdir(), key=lambda item: (item.name == "print.css", item.name))
    sources = {item.name: item.read_bytes() for item in in_order}
    # An import map lets the modules lie in the page itself, as they are written.
    modules = {
        f"deteval/{name}": "data:text/javascript;base64," + _base64(source)
        for name, source in sources.items()
        if name.endswith(".js")
    }
    trackers = explorer.video.scored if explorer.video else {}
    noun = "tracker" if len(trackers) == len(names) else "detector"
    are_chosen = explorer.settings.names is not None
    return _environment().get_template("page.html").render(
        title=title or wording.default_title(result, names, are_chosen, noun),
        terms=wording.terms(result.protocol),
        has_pictures=has_pictures,
        names=names,
        result=result,
        has_joints=explorer.has_joints,
        has_video=explorer.video is not None,
        trackers=trackers,
        truth=shortest_endings([result.matches.truth.origin.name])[0],
        styles=b"".join(text for name, text in sources.items() if name.endswith(".css")).decode(),
        import_map={"imports": modules},
        slots=slots,
        parts=[(name, _base64(part)) for name, part in parts],
        left_out=left_out,
    )  # fmt: skip


def whole_set(
    explorer: Explorer, analyses: Analyses, warnings: Sequence[Finding]
) -> dict[str, str]:
    """Render the parts of the page that Python computes, keyed by the id of their element."""
    models = zip(analyses.diagnoses, analyses.thresholds, explorer.models, strict=True)
    summaries = [
        Summary.of(diagnosis, thresholds, model.matched, model.deployed)
        for diagnosis, thresholds, model in models
    ]
    comparison, check = analyses.comparison, analyses.check
    notes = (note for result in explorer.results for note in result.notes)
    context = {
        "models": summaries,
        "comparison": comparison,
        "regressions": regressions(summaries[0], summaries[-1], comparison) if comparison else [],
        "is_tracker": bool(explorer.video and explorer.video.scored),
        "best_score": explorer.scores[-1],
        "check": check,
        "requirements": check and check._table(explorer.shorten),
        "class_names": dict(zip(explorer.classes.ids, explorer.class_names, strict=True)),
        "terms": wording.terms(explorer.protocol),
        "rules": wording.rules_in_words(explorer.results[0]),
        "protocol": explorer.protocol,
        "overlap": explorer.protocol.geometry.overlap_name,
        "listed": _listed_classes(explorer),
        "warnings": [replace(item, message=explorer.shorten(item.message)) for item in warnings],
        "notes": list(dict.fromkeys(map(explorer.shorten, notes))),
    }
    templates = (_environment().get_template(f"{slot.replace('-', '_')}.html") for slot in _SLOTS)
    return {
        slot: template.render(context) for slot, template in zip(_SLOTS, templates, strict=True)
    }


def render(template: str, **context: Any) -> str:
    return _environment().get_template(template).render(context)


def _listed_classes(explorer: Explorer) -> dict[Id, str]:
    """Return the names of the classes that get rows: those with most objects, then detections."""
    listed = {}
    for result in (model.result for model in explorer.models):
        order = np.lexsort((-result.n_detections, -result.n_objects))[:MAX_LISTED_CLASSES]
        for key in (result.classes.ids[at] for at in order.tolist()):
            listed[key] = explorer.class_names[explorer.classes.index[key]]
    return listed


def _benchmark_tables(result: DetectionScores) -> list[tuple[Any, Any]]:
    """Return the header and the rows of each of the benchmark's tables."""
    tables = result.scorer.tables(result.metrics) if result.scorer else []
    return [(rows[0], rows[1:]) for rows in tables]


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _is_defined(value: float | None) -> bool:
    return value is not None and not math.isnan(value)


def _number(value: float | None, style: str = "z.3f") -> str:
    return format(value, style).replace("-", "\N{MINUS SIGN}") if _is_defined(value) else "n/a"


def _signed(value: float | None) -> str:
    return "0.000" if (text := _number(value, "+z.3f")) == "+0.000" else text


def _amount(value: float | None) -> str:
    return f"{round(value, 2):,.12g}" if value is not None and _is_defined(value) else "n/a"


def _counted(value: float, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun. A group of objects may count as a fraction of one."""
    return f"{_amount(value)} {noun if value == 1 else plural or noun + 's'}"


def _percent(share: float) -> str:
    """Round to a whole percentage, but never to 0% or 100% unless it is exactly that."""
    if 0 < share < 0.01 or 0.99 < share < 1:
        return "under 1%" if share < 0.01 else "over 99%"
    return _number(share, ".0%")


def _address(selection: Mapping[str, Any]) -> str:
    """Return the URL fragment of a selection, as web/selection.js reads it."""
    return "#" + urlencode({key: value for key, value in selection.items() if value is not None})


def _shown(value: Any) -> Any:
    """Spell out the characters in users' text that steer a terminal or reverse the page's text."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    return _CONTROLS.sub(lambda match: printable(match[0]), str(value))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        finalize=_shown,
        loader=jinja2.PackageLoader("deteval._report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["known"] = _is_defined
    environment.filters |= {
        "number": _number,
        "signed": _signed,
        "amount": _amount,
        "percent": _percent,
        "pluralize": _counted,
        "address": _address,
    }
    environment.globals |= {
        "style": palette,
        "meanings": MEANINGS,
        "no_detections": NO_DETECTIONS,
        "outcome": outcome,
        "titles": TITLES,
        "grade_in_words": wording.grade_in_words,
        "on_cap": on_cap,
        "min_images": MIN_IMAGES_OF_CLASS,
        "version": __version__,
        "describe_goal": describe,
        "qualifications": qualifications,
        "slice_name": slice_name,
        "benchmark_tables": _benchmark_tables,
    }
    return environment
