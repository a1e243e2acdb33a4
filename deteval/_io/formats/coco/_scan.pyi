from collections.abc import Sequence

MAX_NESTING: int
NO_ID: int

SOUND: int
BAD_VALUE: int
BAD_KEY: int
NO_COLON: int
NO_COMMA: int
BAD_STRING: int
BAD_ENCODING: int
TOO_DEEP: int
NO_RECORD: int

SCORE: int
ANNOTATION: int
KEYPOINTS: int
SEGMENTATION: int
IMAGES: int
AS_PYCOCOTOOLS: int
KEYS: int

CROWD: int
DIFFICULT: int
IGNORE: int
HAS_CROWD: int

NO_OUTLINE: int
POLYGONS: int
COMPRESSED_RLE: int
PLAIN_RLE: int

class Scanner:
    fault: int
    start: int
    end: int  # of its last record
    reached: int  # the fault, or else what follows the records
    is_last: bool
    sizes: dict[str, int] | None  # each column's bytes; None if a record is irregular
    tokens_text: bytes  # the ids that are not plain integers, as a JSON array
    keys_text: bytes  # likewise, the keys that any record has, with IMAGES or KEYS

    def move_to(self, targets: Sequence[memoryview], tokens_before: int) -> None: ...

def value_end(padded: memoryview) -> tuple[int, int]: ...
def scan_records(
    wanted: int,
    lines: bool,
    missing: float,
    spare: list[Scanner],
    padded: memoryview,
    start: int,
    limit: int,
) -> Scanner: ...
def column_names(wanted: int) -> list[str]: ...
