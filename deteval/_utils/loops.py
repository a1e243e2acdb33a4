"""What refusals do in a training loop, where only the caller's mistakes may stop the run."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from deteval._utils.errors import Accept, Finding, check_accept, enforce, suggest, traits_of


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
