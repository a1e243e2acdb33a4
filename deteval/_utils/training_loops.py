"""What all evaluators report in a training loop, where only the caller's mistakes stop the run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from deteval._utils.errors import (
    Accept,
    Finding,
    check_accept,
    enforce,
    short_repr,
    suggest,
    traits_of,
)
from deteval._utils.text import pluralize


def enforce_in_loop(
    findings: Iterable[Finding], accept: Accept = None
) -> tuple[tuple[Finding, ...], str | None]:
    """Raise the first refusal that is the caller's mistake, unless it is accepted.

    Returns the findings, all as warnings, and the reason why the scores are undefined, or None.
    """
    accepted, warnings, reasons = check_accept(accept), [], []
    for finding in findings:
        if finding.refuses and finding.code not in accepted:
            in_loop = traits_of(finding.code).in_loop
            if in_loop == "raises":
                enforce([finding])
            elif in_loop == "undefined":
                reasons.append(f"[{finding.code}] {finding.message}")
                advice = " The scores are undefined. To get them regardless, pass {}."
                message = finding.message + suggest(advice, accept=[finding.code])
                finding = replace(finding, message=message)
        warnings.append(replace(finding, tolerated=True) if finding.refuses else finding)
    return tuple(warnings), reasons[0] if reasons else None


def reused_with_other_targets(image_ids: Sequence[object]) -> list[Finding]:
    """Report the ids, if there are any, that came again with other targets."""
    if not image_ids:
        return []
    message = (
        f"The image_id {short_repr(image_ids[0])} came again with other targets "
        f"({pluralize(len(image_ids), 'image')} in all), and only the first arrival of an id can "
        "count. Give each image an id that is unique in the whole data set, not only in a batch or "
        "rank, or give no ids. If the images are those of another epoch, call reset() before it."
    )
    return [Finding("image-id-reused", message, len(image_ids))]


def reused_with_other_predictions(image_ids: Sequence[object]) -> list[Finding]:
    """Report the ids that came again with other predictions."""
    message = (
        f"{pluralize(len(image_ids), 'image')} came again with other predictions, such as "
        f"{short_repr(image_ids[0])}, and only the first arrival of each can count. Call reset() "
        "between epochs, and after a sanity check."
    )
    return [Finding("image-id-reused", message, len(image_ids))]
