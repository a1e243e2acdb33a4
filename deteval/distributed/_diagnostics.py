"""Runs the checks on partitions, and merges their findings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from deteval._data.invalid_rows import InvalidRows
from deteval._detection.checks.detections import check_detections
from deteval._detection.checks.ground_truth import check_ground_truth
from deteval._detection.checks.repeats import check_repeated_objects
from deteval._detection.pipeline import PipelineRun
from deteval._utils.errors import Finding, Log, traits_of
from deteval.distributed._parts import extract, places_in_source


def check_partition(run: PipelineRun, partition: int, n_partitions: int) -> Log:
    """Return one partition's notes and findings.

    Checks that weigh the whole input run on the first partition, which holds every n-th image.
    """
    left_out = [kind.to_finding().message for kind in run.invalid]  # see `merge_invalid_rows`
    run = replace(run, repairs=[item for item in run.repairs if item.message not in left_out])
    if partition:
        log = Log(
            [], [*check_ground_truth(run.table), *check_detections(run.table, run.detections)]
        )
        check_repeated_objects(run.truth, run.table.protocol, log)
        per_image = [finding for finding in log.findings if traits_of(finding.code).is_per_image]
        return Log([], [*run.repairs, *per_image])
    scope = f" (In a sample of one image in {n_partitions:,}.)" if n_partitions > 1 else ""
    log, complete = run.check(), [*run.log.findings, *run.repairs]
    for at, finding in enumerate(log.findings):
        if finding not in complete and not traits_of(finding.code).is_per_image:
            log.findings[at] = replace(finding, message=finding.message + scope)
    return Log(
        [note if note in run.log.notes else note + scope for note in log.notes], log.findings
    )


def first_invalid_row(kind: InvalidRows) -> InvalidRows:
    """Reduce one kind of invalid row to its first example and its count, to send to the caller."""
    first = int(kind.flagged.argmax())
    row = extract(kind.rows, [first])
    row = row.reindex(row.images.with_ids([row.images.ids[row.image[0]]]), row.classes)
    describe = [kind.describe(first)].__getitem__  # unlike a closure, it holds no other rows
    return InvalidRows(kind.code, row, np.ones(1, bool), describe, kind.advice, kind.count)


def merge_invalid_rows(partitions: Iterable[Sequence[InvalidRows]]) -> list[InvalidRows]:
    """For each kind of invalid row, keep the earliest example and add up the counts."""
    by_kind: dict[tuple[str, str], list[InvalidRows]] = defaultdict(list)
    for kinds in sorted(partitions, key=len, reverse=True):  # the longest list best shows the order
        for kind in kinds:
            by_kind[kind.code, kind.rows.noun].append(kind)
    return [
        replace(
            min(examples, key=lambda kind: places_in_source(kind.rows)[0]),
            total=sum(kind.count for kind in examples),
        )
        for examples in by_kind.values()
    ]


def merge_findings(parts: Iterable[Sequence[Finding]]) -> list[Finding]:
    """Merge the findings of each code. The message is one part's, and the count is the sum."""
    by_code: dict[str, list[Sequence[Finding]]] = defaultdict(list)
    for findings in parts:
        for code in dict.fromkeys(item.code for item in findings):
            by_code[code].append([item for item in findings if item.code == code])
    merged: list[Finding] = []
    for reports in by_code.values():
        if len(reports) == 1:
            merged += reports[0]
        else:
            total = sum(item.count for findings in reports for item in findings)
            first = min((findings[0] for findings in reports), key=lambda item: item.tolerated)
            message = first.message + f" (That is in one part; all parts have {total:,}.)"
            merged.append(replace(first, message=message, count=total))
    return merged
