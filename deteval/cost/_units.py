"""Format large numbers with decimal prefixes."""

from __future__ import annotations

PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}


def with_prefix(value: float, unit: str = "") -> str:
    """Format a number with three significant digits and a decimal prefix.

    >>> with_prefix(4_089_184_256, "MACs"), with_prefix(999_999, "B"), with_prefix(12)
    ('4.09 GMACs', '1.00 MB', '12')
    """
    prefix = next((name for name, size in PREFIXES.items() if value < 999.5 * size), "P")
    scaled = value / PREFIXES[prefix]
    whole = scaled >= 99.95 or (not prefix and scaled == int(scaled))
    return f"{scaled:.{0 if whole else 1 if scaled >= 9.995 else 2}f} {prefix}{unit}".rstrip()
