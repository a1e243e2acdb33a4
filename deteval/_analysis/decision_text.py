"""A leaderboard, a tuning and an audit as lines and tables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from deteval._analysis.thresholds import describe
from deteval._utils.display import Block, Table
from deteval._utils.errors import short_repr
from deteval._utils.text import fraction, pluralize, span

if TYPE_CHECKING:
    from deteval._analysis.audit.audit import Audit
    from deteval._analysis.comparison.leaderboard import Leaderboard
    from deteval._analysis.tuning.tune import Tuning

SUSPECTS_SHOWN = 20
_VERDICTS = {"inconclusive": "may be the best", "equal": "equal to the best"}


def of_leaderboard(board: Leaderboard) -> list[Block]:
    table = Table(standing_rows(board), left=(0, 1, 5))
    return [board.conclusion, "", table, "", leaderboard_method(board)]


def standing_rows(board: Leaderboard) -> list[list[str]]:
    header = [
        "",
        "model",
        board.metric,
        f"{board.resampling.level} interval",
        "from the best",
        "verdict",
    ]
    return [header] + [
        [
            str(place), model.name, fraction(model.headline), span(model.headline_interval),
            f"{model.delta:+.4f}" * (place > 1), _VERDICTS.get(model.verdict, model.verdict),
        ]
        for place, model in enumerate(board.models, 1)
    ]  # fmt: skip


def standing_records(board: Leaderboard) -> list[dict[str, Any]]:
    listed = []
    for row in (model.to_dict() for model in board.models):
        own = {} if board.metric == "mmAP" else {board.metric: row["headline"]}
        low, high = row["headline_interval"]
        scores = {"model": row["name"], "mmAP": row["mmAP"], "mAP50": row["mAP50"], **own}
        listed.append(scores | {"low": low, "high": high, "verdict": row["verdict"]})
    return listed


def leaderboard_method(board: Leaderboard) -> str:
    return (
        f"All models share {board.resampling.resamples:,} resamples of the images, so one can be "
        "worse although the intervals overlap. The verdicts allow for the number of models."
    )


def of_tuning(tuning: Tuning) -> list[Block]:
    error = "LaECE" if tuning.calibrate == "iou" else "D-ECE"
    titles = {
        "mmAP_with_cuts": "mmAP with the cuts",
        "f1": "F1",
        "ece": f"calibration error ({error})",
    }
    changes = tuning.changes | {"ece": tuning.changes["squared_error"]}
    rows = [["held-out images", "before", "after", "verdict"]] + [
        [
            titles.get(key, key), fraction(before), fraction(tuning.after[key]),
            changes[key].verdict if key in changes else "",
        ]
        for key, before in tuning.before.items()
    ]  # fmt: skip
    method = (
        f"Tuned on {pluralize(tuning.n_tuned, 'image')}, and measured on {tuning.n_held_out:,} "
        "others. Before, the detections are as given, with one cut for all classes."
    )
    steps = Table(list(_steps(tuning)), left=(0, 1), has_header=False)
    return [tuning.conclusion, "", steps, "", Table(rows, left=(0, 3)), "", method, *tuning.notes]


def _steps(tuning: Tuning) -> Iterator[list[str]]:
    settings = tuning.settings
    iou, across = settings["suppression"].values()
    scope = "across classes" if across else "within each class"
    yield ["suppression", "none" if iou is None else f"above an overlap of {iou:g}, {scope}"]
    count = sum(entry["calibration"] is not None for entry in settings["classes"])
    meaning = "its IoU" if tuning.calibrate == "iou" else "its chance to be a hit"
    classes = pluralize(count, "class", "classes")
    yield [
        "calibration",
        f"in {classes}, a detection's score is now {meaning}" if count else "none",
    ]
    cuts = sorted({entry["cut"] for entry in settings["classes"]} - {None})
    words = (
        f"{cuts[0]:g} to {cuts[-1]:g} by class"
        if cuts[1:]
        else "".join(f"{c:g} in every class" for c in cuts)
    )
    yield ["cuts", f"{words}, for {describe(tuning.goal)}" if cuts else "none"]


def of_audit(audit: Audit, top: int = SUSPECTS_SHOWN) -> Iterator[Block]:
    from deteval._analysis.audit.suspects import LIKELY

    likely = [suspect for suspect in audit.suspects if suspect["suspicion"] >= LIKELY]
    kinds = Counter(suspect["kind"] for suspect in likely).most_common()
    objects = pluralize(sum(row["objects"] for row in audit.classes), "object")
    yield (
        f"{objects} on {pluralize(len(audit.images), 'image')}: "
        f"{pluralize(len(audit.suspects), 'suspect')}, {len(likely):,} of them likely"
        + f" ({', '.join(f'{count:,} {kind}' for kind, count in kinds)})" * bool(kinds)
        + "."
    )
    for model in audit.models if likely else ():
        yield (
            f"Without the likely ones, the mmAP of {model['name']} would be "
            f"{fraction(model['mmAP_without_suspects'])}, not {fraction(model['mmAP'])}."
        )
    if shown := audit.suspects[:top]:
        header = ["suspicion", "kind", "image", "class", "box (x, y, width, height)", "detected"]
        yield from ("", Table([header, *map(_suspect_cells, shown)], left=range(1, 6)))
    if audit.impossible:
        yield from ("", f"{pluralize(len(audit.impossible), 'box', 'boxes')} cannot be right:")
        for box in audit.impossible[:top]:
            yield f"  {box['place']}: {box['problem'].replace('_', ' ')}, {_box(box['bbox'])}"
    if not audit.models:
        keys = ["name", "objects", "images", "crowds", "small", "medium", "large"]
        rows = [
            [row["name"], *("-" if row[k] is None else f"{row[k]:,}" for k in keys[1:])]
            for row in audit.classes
        ]
        yield from ("", Table([["class", *keys[1:]], *rows]))
    if rare := [row["name"] for row in audit.classes if row["rare"]]:
        yield from ("", f"Too rare to be scored reliably ({len(rare):,}): {short_repr(rare)}.")
    yield ""
    if not audit.models:
        yield "Missing, wrong, loose and spurious labels show only with a model's detections."
    yield from audit.notes


def _suspect_cells(suspect: dict[str, Any]) -> list[str]:
    said, image = suspect["suggestion"], str(suspect["file_name"] or suspect["image_id"])
    detected = f"{said['class']} {said['score']:.2f}" if said else ""
    suspicion = fraction(suspect["suspicion"], 2)
    return [suspicion, suspect["kind"], image, suspect["class"], _box(suspect["bbox"]), detected]


def _box(numbers: list[float | None]) -> str:
    return ", ".join("-" if number is None else f"{number:.4g}" for number in numbers)
