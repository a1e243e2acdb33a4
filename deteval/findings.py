"""How deteval warns about input that it accepts."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import dataclass

from deteval.errors import InputError, InputWarning


@dataclass(frozen=True)
class Finding:
    """Something suspicious in input that was scored all the same."""

    code: str
    message: str
    count: int = 0  # rows affected

    def to_dict(self) -> dict[str, object]:
        return {"code": self.code, "message": self.message, "count": self.count}


def announce(findings: Iterable[Finding], *, strict: bool = False) -> None:
    """Warn the caller of a public function about each finding; if strict, refuse the first."""
    for finding in findings:
        if strict:
            raise InputError(f"{finding.message} (A warning, refused as strict.)", finding.code)
        warnings.warn(f"[{finding.code}] {finding.message}", InputWarning, stacklevel=3)
