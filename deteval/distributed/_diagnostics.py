"""Advisory checks on partitions, and how their findings are put together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from deteval._data import Detections, GroundTruth
from deteval._detection.checks import review
from deteval._detection.checks.detections import check_detections
from deteval._detection.checks.ground_truth import check_ground_truth
from deteval._detection.checks.repeats import check_repeated_objects
from deteval._detection.matching.table import MatchTable
from deteval._utils.errors import Finding, Log, traits_of


def review_partition(
    table: MatchTable, truth: GroundTruth, detections: Detections, partition: int, n_partitions: int
) -> tuple[list[Finding], list[str]]:
    """One partition's findings and notes. The two inputs still hold unlisted classes.

    Checks that weigh the whole input run on the first partition, which holds every n-th image.
    """
    if partition:
        findings = [*check_ground_truth(table), *check_detections(table, detections)]
        check_repeated_objects(truth, table.protocol, Log([], findings))
        return [finding for finding in findings if traits_of(finding.code).is_per_image], []
    scope = f" (In a sample of one image in {n_partitions:,}.)" if n_partitions > 1 else ""
    findings, notes = review(table, truth, detections)
    for at, finding in enumerate(findings):
        if not traits_of(finding.code).is_per_image:
            findings[at] = replace(finding, message=finding.message + scope)
    return findings, [note + scope for note in notes]


def merge_findings(parts: Iterable[Sequence[Finding]]) -> list[Finding]:
    """One finding per code, worded as the first part that has it words it, with the whole count."""
    by_code: dict[str, list[Sequence[Finding]]] = defaultdict(list)
    for findings in parts:
        for code in dict.fromkeys(item.code for item in findings):
            by_code[code].append([item for item in findings if item.code == code])
    merged: list[Finding] = []
    for found in by_code.values():
        if len(found) == 1:
            merged += found[0]
        else:
            total = sum(item.count for findings in found for item in findings)
            first = min((findings[0] for findings in found), key=lambda item: item.tolerated)
            message = first.message + f" (That is in one part; all parts have {total:,}.)"
            merged.append(replace(first, message=message, count=total))
    return merged
