"""Absent values. Their NaN differs from a written one, so that a message can say which it is."""

import struct

# How people and programs write that there is no value, in lower case.
NO_VALUE = frozenset({"", "-", "na", "n/a", "#n/a", "null", "none"})
MISSING_BITS = 0x7FF8_0000_0000_0DE7
MISSING: float = struct.unpack("d", struct.pack("Q", MISSING_BITS))[0]
