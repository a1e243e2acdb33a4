"""The four costs by which models are compared, and the units in which people write them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from deteval._io.tables.numbers import parse_number
from deteval._utils.errors import InputError, short_repr

PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}
CostName = Literal["flops", "latency", "parameters", "size"]

_DECIMAL = {prefix.lower(): size for prefix, size in PREFIXES.items()}
_COUNTS = _DECIMAL | {"b": 1e9, "million": 1e6, "millions": 1e6, "billion": 1e9, "billions": 1e9}
_NUMBER_AND_UNIT = re.compile(r"(.*\d)\s*([^\W\d_]+)")


def with_prefix(value: float, unit: str = "") -> str:
    """Format a number with three significant digits and a decimal prefix.

    >>> with_prefix(4_089_184_256, "MACs"), with_prefix(999_999, "B"), with_prefix(12)
    ('4.09 GMACs', '1.00 MB', '12')
    """
    prefix = next((name for name, size in PREFIXES.items() if value < 999.5 * size), "P")
    scaled = value / PREFIXES[prefix]
    whole = scaled >= 99.95 or (not prefix and scaled == int(scaled))
    return f"{scaled:.{0 if whole else 1 if scaled >= 9.995 else 2}f} {prefix}{unit}".rstrip()


def rate_text(fps: float) -> str:
    """Format frames per second, which nobody writes with a prefix.

    >>> rate_text(0.5), rate_text(29.97), rate_text(1250.2)
    ('0.50', '30.0', '1,250')
    """
    return f"{fps:,.0f}" if fps >= 100 else with_prefix(fps)


@dataclass(frozen=True)
class Quantity:
    """One kind of cost, and how it is read and printed."""

    key: str  # its JSON key, and its attribute in a profile
    title: str
    header_pattern: str  # matches the names of its column, without the unit
    units: Mapping[str, float]  # the factor of each lower-case unit; "" is the base unit
    symbol: str = ""

    def text(self, value: float) -> str:
        if self.key == "latency_ms":
            return f"{value:,.{2 if value >= 1 else 3}f} ms"
        return with_prefix(value, self.symbol)

    def in_base_unit(self, number: float, unit: str) -> float:
        # Rounding makes 4.1 G equal to 4100 M when it is compared with a budget.
        return float(f"{number * self.units[unit]:.15g}")

    def parse_limit(self, limit: float | str) -> float:
        """Convert a limit, given as a number or as text such as ``5G``, to the base unit."""
        digits, unit = split_unit(str(limit).strip())
        number = None if "," in digits else parse_number(digits)
        if number is None or not 0 < number < float("inf") or unit not in self.units:
            raise InputError(
                f"The budget for {self.title} is {short_repr(limit)}. Write a number above 0, "
                "perhaps with its unit, as in 20ms, 4.5G, 25M or 100MB."
            )
        return self.in_base_unit(number, unit)


def split_unit(text: str) -> tuple[str, str]:
    """Split text into its number and its lower-case unit.

    >>> split_unit("4.1 GFLOPs"), split_unit("4e9")
    (('4.1', 'gflops'), ('4e9', ''))
    """
    match = _NUMBER_AND_UNIT.fullmatch(text)
    return (match[1], match[2].casefold()) if match else (text, "")


def _count_units(*nouns: str) -> dict[str, float]:
    return {prefix + noun: size for prefix, size in _COUNTS.items() for noun in ("", *nouns)}


_BYTES = {
    **{prefix + noun: size for prefix, size in _DECIMAL.items() for noun in ("", "b", "bytes")},
    **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmg", 1)},
}
_TIMES = {"": 1.0, "ms": 1.0, "s": 1e3, "sec": 1e3, "seconds": 1e3, "us": 1e-3, "\u03bcs": 1e-3}

FLOPS = Quantity("flops", "FLOPs", "flops?", _count_units("flop", "flops"), "FLOPs")
MACS = Quantity("macs", "MACs", "macs|madds|multadds", _count_units("mac", "macs"), "MACs")
LATENCY = Quantity(
    "latency_ms", "latency", "(?:median|cpu|gpu|inference)?(?:latency|time|speed)", _TIMES
)
FPS = Quantity("fps", "FPS", "fps", {"": 1.0, "fps": 1.0})
PARAMETERS = Quantity(
    "parameters", "parameters", "(?:n|num)?param(?:s|eters)?", _count_units("params")
)
SIZE = Quantity("parameter_bytes", "size", "(?:model|file)?size|(?:parameter)?bytes", _BYTES, "B")

COSTS: dict[CostName, Quantity] = {
    "flops": FLOPS,
    "latency": LATENCY,
    "parameters": PARAMETERS,
    "size": SIZE,
}


# The costs that are only lower bounds, by the code of the warning that a profile stores with them.
_LOWER_BOUNDS = {"macs-incomplete": (FLOPS,), "parameters-hidden": (PARAMETERS, SIZE)}


def lower_bounds(codes: Iterable[str]) -> set[str]:
    """Return the keys of the costs that a profile with these warnings counted only in part."""
    return {cost.key for code in codes for cost in _LOWER_BOUNDS.get(code, ())}


def describe_limits(budget: Mapping[CostName, float]) -> list[str]:
    """Format each limit so that it is clear without a column header."""
    nouns = {"parameters": " parameters"}  # the other costs are recognised by their units
    return [COSTS[name].text(limit) + nouns.get(name, "") for name, limit in budget.items()]
