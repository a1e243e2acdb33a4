"""Advisory checks on partitions, and how their findings are put together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from deteval.data.annotations import Detections, GroundTruth
from deteval.diagnostics.box_format import check_reading
from deteval.diagnostics.detections import check_detections, cut_off_notes
from deteval.diagnostics.ground_truth import check_annotations, protocol_notes
from deteval.findings import Finding
from deteval.matching.table import MatchTable

# Checks whose evidence lies within an image. The others weigh the whole input, so they run on the
# first partition alone, which holds every n-th image.
_BY_IMAGE = {
    "negative-detection-size", "duplicate-detection", "cap-limits-recall", "placeholder-area",
    "ignore-flag", "crowd-flag",
}  # fmt: skip


def review(
    table: MatchTable, truth: GroundTruth, detections: Detections, partition: int, n_partitions: int
) -> tuple[list[Finding], list[str]]:
    """One partition's findings and notes. The two sides still hold unlisted classes."""
    findings = [*check_annotations(table), *check_detections(table, detections)]
    if partition:
        return [each for each in findings if each.code in _BY_IMAGE], []
    scope = f" (In a sample of one image in {n_partitions:,}.)" if n_partitions > 1 else ""
    findings = [
        each if each.code in _BY_IMAGE else Finding(each.code, each.message + scope, each.count)
        for each in (*check_reading(table, truth, detections), *findings)
    ]
    notes = *protocol_notes(table.truth, table.protocol), *cut_off_notes(table)
    return findings, [note + scope for note in notes]


def merge_findings(parts: Iterable[Sequence[Finding]]) -> list[Finding]:
    """One finding a code, worded as the first part that has it words it, with the whole count."""
    by_code: dict[str, list[Sequence[Finding]]] = defaultdict(list)
    for findings in parts:
        for code in dict.fromkeys(each.code for each in findings):
            by_code[code].append([each for each in findings if each.code == code])
    merged: list[Finding] = []
    for code, found in by_code.items():
        if len(found) == 1:
            merged += found[0]
        else:
            total = sum(each.count for findings in found for each in findings)
            message = f"{found[0][0].message} (That is in one part; all parts have {total:,}.)"
            merged.append(Finding(code, message, total))
    return merged
