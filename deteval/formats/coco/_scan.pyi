PADDING: int
MOST_NESTING: int
NO_ID: int

SOUND: int
BAD_VALUE: int
BAD_KEY: int
NO_COLON: int
NO_COMMA: int
BAD_STRING: int
BAD_ENCODING: int
TOO_DEEP: int

SCORE: int
ANNOTATION: int
KEYPOINTS: int
SEGMENTATION: int

CROWD: int
DIFFICULT: int
IGNORE: int

NO_OUTLINE: int
POLYGONS: int
COMPRESSED_RLE: int
PLAIN_RLE: int

def value_end(padded: bytearray) -> tuple[int, int]: ...
def scan_records(
    padded: bytearray, start: int, limit: int, wanted: int, lines: bool, missing: float
) -> tuple[int, int, int, bool, dict[str, bytes] | None]: ...
