"""Files that are built to take quadratic time or all the memory, read under a cap on both."""

import json
import re
import zipfile

import pytest
from support.capped import ONLY_ON_LINUX, capped
from support.format_samples import PARSED_BY_US, SAMPLES, as_bytes, write_sample

from deteval._utils.files import RESULT_MEMBER

pytestmark = [pytest.mark.slow, ONLY_ON_LINUX]
LONG = 300_000  # a quadratic reader would need hours


def outcomes(call, paths):
    """For each path, "read" or the code of the error."""
    return capped(f"""
        for path in {list(map(str, paths))!r}:
            try:
                {call}
                print("read")
            except InputError as error:
                print(error.code)
    """)


def stretched(content):
    """Copies of a sample that are very deep, have a very long token, or open without closing."""
    for cut in (len(content) // 3, 2 * len(content) // 3):
        yield content[:cut] * (LONG // cut)
        for filler in (b"[", b'{"a":', b"<a>", b" ", b"9", b"a", b"(1,", b"```"):
            yield content[:cut] + filler * LONG + content[cut:]
    yield re.sub(rb"\d+", b"9" * 18, content)


@pytest.mark.parametrize("name", PARSED_BY_US)
def test_a_stretched_sample_is_read_or_refused(name, tmp_path):
    role, _, content = SAMPLES[name]
    paths = [
        write_sample(tmp_path / str(number), name, changed)[0]
        for number, changed in enumerate(stretched(as_bytes(content)))
    ]
    for format in (name, None):
        call = f"deteval.read(path, {format!r}, scored={role == 'dt'})"
        assert len(outcomes(call, paths)) == len(paths)


def test_a_saved_result_cannot_unpack_to_more_than_the_limit(tmp_path):
    def saved(name, state, megabytes):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(RESULT_MEMBER, '{"schema": 1, "truth": ' + state + "}")
            archive.writestr("arrays/0", bytes(megabytes << 20))
        return tmp_path / name

    paths = [
        saved("large", json.dumps({"$block": 0}), 300),
        saved("repeated", json.dumps([{"$block": 0}] * 10_000), 10),
        saved("deep", "[" * LONG, 0),
    ]
    assert outcomes("deteval.load(path)", paths) == ["too-large", *["damaged-result"] * 2]


def test_settings_past_their_limits_are_refused(tmp_path, demo):
    with open(tmp_path / "large", "wb") as file:
        file.truncate(1 << 33)
    (tmp_path / "deep").write_text("[" * LONG)
    call = f"deteval.apply(path, {str(demo[1])!r})"
    assert outcomes(call, [tmp_path / "large", tmp_path / "deep"]) == ["too-large", "too-deep"]
