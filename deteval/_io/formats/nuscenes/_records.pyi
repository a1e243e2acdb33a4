class Block:
    fault: int
    reached: int
    is_last: bool
    def columns(self) -> tuple[bytes, list[tuple[bytes, bytes]], bytes]: ...

def scan(
    fields: list[tuple[bytes, int]],
    grouped: bool,
    missing: float,
    padded: memoryview,
    start: int,
    limit: int,
) -> Block: ...
