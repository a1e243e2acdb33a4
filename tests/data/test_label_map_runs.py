"""Label maps as runs: PNG files decode as in Pillow, and pixels count as one by one."""

import io
import subprocess
import sys
import zlib
from itertools import groupby

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from support.label_maps import patches, plain_pair_counts
from support.png_files import (
    GREY,
    KINDS,
    PALETTE,
    RGB,
    chunk,
    filtered,
    header,
    png_of,
    row_layout,
    stored_values,
)

from deteval import InputError
from deteval._data.label_maps.images import read_labels, read_segment_ids
from deteval._data.label_maps.pixels import LabelMap, count_pairs, runs_of
from deteval._data.label_maps.png import decode_png

ROWS = b"\0\1\2\3\0\4\5\6"  # two unfiltered rows of three grey pixels
START, DATA, END = header(3, 2, GREY, 8), zlib.compress(ROWS), chunk(b"IEND")


def scene(rng, shape, n_values):
    """Patches, with none, some or all of the pixels replaced by noise."""
    labels = patches(rng, np.arange(n_values), shape)
    is_noise = rng.random(shape) < rng.choice([0, 0.03, 1])
    return np.where(is_noise, rng.integers(n_values, size=shape), labels)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "map.png").write_bytes(content)
        return str(tmp_path / "map.png")

    return save


@pytest.mark.parametrize("filters", [[0], [1], [2], [3], [4], [0, 1, 2, 3, 4]], ids=str)
@pytest.mark.parametrize(("colour_type", "depth"), KINDS)
def test_every_kind_and_filter_decodes_as_in_pillow(saved, colour_type, depth, filters):
    rng = np.random.default_rng([colour_type, depth, *filters])
    for height, width in [(1, 1), (9, 1), (1, 77), (5, 3), (30, 41), (30, 64), (20, 333)]:
        row_bytes, step = row_layout(width, colour_type, depth)
        # Small values make Paeth's neighbours tie, and large ones make sums wrap round.
        colours = rng.choice([0, 1, 2, 3, 127, 128, 254, 255], (6, step))
        rows = colours[scene(rng, (height, row_bytes // step), 6)].reshape(height, -1)
        stored = filtered(rows, rng.choice(filters, height), step)
        content = png_of(stored, width, height, colour_type, depth, rng.choice([7, 1 << 16]))
        assert np.array_equal(decode_png(content, "map").pixels.to_array(), stored_values(content))
        if depth <= 8:
            expected = np.asarray(Image.open(io.BytesIO(content)).convert("RGB")) @ [1, 256, 65536]
            assert np.array_equal(read_segment_ids(saved(content)).to_array(), expected)


def test_comments_and_transparency_change_no_value():
    image, comments, file = Image.new("P", (5, 4), 3), PngImagePlugin.PngInfo(), io.BytesIO()
    image.putpalette(range(30))
    comments.add_text("Software", "a labelling tool", zip=True)
    image.save(file, "png", pnginfo=comments, dpi=(72, 72), transparency=3)
    assert decode_png(file.getvalue(), "map").pixels.to_array().tolist() == [[3] * 5] * 4


UNUSUAL = {
    # The passes of Adam7 hold the pixels (0, 0), then (2, 0), then (1, 0), then the second row.
    "interlaced": header(3, 2, GREY, 8, interlace=1)
    + chunk(b"IDAT", zlib.compress(b"\0\1\0\3\0\2\0\4\5\6"))
    + END,
    "no end": START + chunk(b"IDAT", DATA),
    "wrong checksum of the rows": START + chunk(b"IDAT", DATA)[:-4] + bytes(4) + END,
    "surplus rows": START + chunk(b"IDAT", zlib.compress(ROWS * 2)) + END,
    "unknown chunk": START + chunk(b"ABCD") + chunk(b"IDAT", DATA) + END,
}
DAMAGED = {
    "empty": b"",
    "no rows": START + END,
    "truncated": (START + chunk(b"IDAT", DATA))[:-14],
    "wrong checksum of the header": START[:-4] + bytes(4) + chunk(b"IDAT", DATA) + END,
    "unknown filter": START + chunk(b"IDAT", zlib.compress(b"\5" + ROWS[1:])) + END,
    "not compressed": START + chunk(b"IDAT", ROWS) + END,
    "wrong checksum of the stream": START + chunk(b"IDAT", DATA[:-4] + bytes(4)) + END,
    "interrupted rows": START
    + b"".join([chunk(b"IDAT", DATA[:5]), chunk(b"tEXt", b"a\0b"), chunk(b"IDAT", DATA[5:]), END]),
    "a row too few": START + chunk(b"IDAT", zlib.compress(ROWS[:4])) + END,
    "no width": header(0, 2, GREY, 8) + chunk(b"IDAT", zlib.compress(bytes(2))) + END,
    "unknown depth": header(1, 2, RGB, 4) + chunk(b"IDAT", DATA) + END,
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_an_unusual_file_is_left_to_pillow(saved, name):
    assert decode_png(UNUSUAL[name], name) is None
    assert read_labels(saved(UNUSUAL[name])).to_array().tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("read", [read_labels, read_segment_ids])
@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused(saved, name, read):
    with pytest.raises(InputError, match=r"map\.png cannot be read") as raised:
        read(saved(DAMAGED[name]))
    assert raised.value.code == "bad-image"


@pytest.mark.parametrize(("width", "height"), [(70_000, 1), (1, 70_000)])
def test_a_very_long_image_is_left_to_pillow(saved, width, height):
    content = png_of(bytes(height * (1 + width)), width, height, GREY, 8)
    assert decode_png(content, "map") is None
    assert read_labels(saved(content)).shape == (height, width)


def test_an_animation_is_refused(saved):
    file, frames = io.BytesIO(), [Image.new("L", (3, 2), level) for level in (1, 2)]
    frames[0].save(file, "png", save_all=True, append_images=frames[1:])
    with pytest.raises(InputError, match="holds several images"):
        read_labels(saved(file.getvalue()))


def test_an_index_past_the_palette_is_read_as_in_pillow(saved):
    path = saved(
        header(3, 2, PALETTE, 8) + chunk(b"PLTE", bytes(range(9))) + chunk(b"IDAT", DATA) + END
    )
    assert read_labels(path).to_array().tolist() == [[1, 2, 3], [4, 5, 6]]
    with Image.open(path) as image:
        expected = np.asarray(image.convert("RGB")) @ [1, 256, 65536]
    assert np.array_equal(read_segment_ids(path).to_array(), expected)


def test_scoring_usual_files_does_not_import_pillow(saved):
    path = saved(START + chunk(b"IDAT", DATA) + END)
    program = "import sys, deteval.semantic as s; s.evaluate(*sys.argv[1:]); print(*sys.modules)"
    modules = subprocess.check_output(
        [sys.executable, "-c", program, path, path], text=True
    ).split()
    assert "deflate" in modules
    assert "PIL" not in modules


@pytest.mark.parametrize("channels", [(), (2,), (3,)], ids=str)
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", ">u2", "i4", "i8"])
def test_the_runs_of_an_array_are_its_groups_of_equal_pixels(dtype, channels):
    rng = np.random.default_rng(0)
    colours = rng.choice([0, 1, 256, -1], (5, *channels)).astype(dtype)
    for shape in [(0, 4), (1, 1), (1, 9), (3, 11), *[(40, 50)] * 6]:
        whole = colours[scene(rng, shape, 5)]
        for image in (whole, whole[::-1, ::2], whole.swapaxes(0, 1)):
            pixels = image.reshape(-1, *channels).tolist()
            groups = [(value, len(list(group))) for value, group in groupby(pixels)]
            ends, values = runs_of(image, "image")
            lengths = np.diff(ends, prepend=0).tolist()
            assert list(zip(values.tolist(), lengths, strict=True)) == groups


@pytest.mark.parametrize("seed", range(6))
def test_a_large_array_comes_back_from_its_runs(seed):
    image = np.tile(scene(np.random.default_rng(seed), (40, 50), 3), (3, 4))
    assert np.array_equal(LabelMap.of(image, "image").to_array(), image)


@pytest.mark.parametrize("n_labels", [1, 4, 300])
@pytest.mark.parametrize("seed", range(6))
def test_pairs_count_as_pixel_by_pixel(seed, n_labels):
    rng = np.random.default_rng(seed)
    labels = np.r_[0, -(2**31), 2**31 - 1, -100, rng.integers(-(2**31), 2**31, 296)]
    truth, predicted = (labels[scene(rng, (40, 50), n_labels)] for _ in range(2))
    pairs = count_pairs(LabelMap.of(truth, "a"), LabelMap.of(predicted, "b"), ("a", "b"))
    assert list(pairs.items()) == plain_pair_counts(truth, predicted)


@pytest.mark.parametrize(("label", "dtype"), [(2**31, "u4"), (-(2**31) - 1, "i8"), (2**63, "u8")])
def test_a_label_past_32_bits_is_refused(label, dtype):
    with pytest.raises(InputError, match="does not fit 32 bits"):
        LabelMap.of(np.array([[0, 0, label]], dtype), "targets")
