"""The four costs by which models are compared, and their units as people write them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from deteval.cost.units import PREFIXES, with_prefix
from deteval.errors import InputError, short_repr
from deteval.tabular.numbers import parse_number

_DECIMAL = {prefix.lower(): size for prefix, size in PREFIXES.items()}
_COUNTS = _DECIMAL | {"b": 1e9, "million": 1e6, "millions": 1e6, "billion": 1e9, "billions": 1e9}
_NUMBER_AND_UNIT = re.compile(r"(.*\d)\s*([^\W\d_]+)")


@dataclass(frozen=True)
class Quantity:
    key: str  # in JSON, and as an attribute of a profile
    title: str
    headers: str  # a pattern for the names of its column, without a unit
    units: Mapping[str, float]  # in lower case; "" is the unit of `key`
    symbol: str = ""

    def text(self, value: float) -> str:
        if self.key == "latency_ms":
            return f"{value:,.{2 if value >= 1 else 3}f} ms"
        return with_prefix(value, self.symbol)

    def limit_text(self, value: float) -> str:
        return self.text(value) + (" parameters" if self.key == "parameters" else "")

    def in_base_unit(self, number: float, unit: str) -> float:
        # Rounded, so that 4.1 G equals 4100 M when it is held against a budget.
        return float(f"{number * self.units[unit]:.15g}")

    def budget(self, given: float | str) -> float:
        """A limit, as a number in the base unit or as text such as ``5G``."""
        digits, unit = split_unit(str(given).strip())
        number = None if "," in digits else parse_number(digits)
        if number is None or not 0 < number < float("inf") or unit not in self.units:
            raise InputError(
                f"The budget for {self.title} is {short_repr(given)}. Write a number above 0, perhaps "
                "with its unit, as in 20ms, 4.5G, 25M or 100MB."
            )
        return self.in_base_unit(number, unit)


def split_unit(text: str) -> tuple[str, str]:
    """
    >>> split_unit("4.1 GFLOPs"), split_unit("4e9")
    (('4.1', 'gflops'), ('4e9', ''))
    """
    found = _NUMBER_AND_UNIT.fullmatch(text)
    return (found[1], found[2].casefold()) if found else (text, "")


def _counts(*nouns: str) -> dict[str, float]:
    return {prefix + noun: size for prefix, size in _COUNTS.items() for noun in ("", *nouns)}


_BYTES = {
    **{prefix + noun: size for prefix, size in _DECIMAL.items() for noun in ("", "b", "bytes")},
    **{f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmg", 1)},
}
_TIMES = {"": 1.0, "ms": 1.0, "s": 1e3, "sec": 1e3, "seconds": 1e3, "us": 1e-3, "\u03bcs": 1e-3}

FLOPS = Quantity("flops", "FLOPs", "flops?", _counts("flop", "flops"), "FLOPs")
MACS = Quantity("macs", "MACs", "macs|madds|multadds", _counts("mac", "macs"), "MACs")
LATENCY = Quantity(
    "latency_ms", "latency", "(?:median|cpu|gpu|inference)?(?:latency|time|speed)", _TIMES
)
FPS = Quantity("fps", "FPS", "fps", {"": 1.0, "fps": 1.0})
PARAMETERS = Quantity("parameters", "parameters", "(?:n|num)?param(?:s|eters)?", _counts("params"))
SIZE = Quantity("parameter_bytes", "size", "(?:model|file)?size|(?:parameter)?bytes", _BYTES, "B")

COSTS = {"flops": FLOPS, "latency": LATENCY, "parameters": PARAMETERS, "size": SIZE}
