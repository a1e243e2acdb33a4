"""A NaN of its own for an absent value, so that a message can tell it from a written NaN."""

import struct

MISSING_BITS = 0x7FF8_0000_0000_0DE7
MISSING: float = struct.unpack("d", struct.pack("Q", MISSING_BITS))[0]
