"""The reading options, their flags, and the side files that they name."""

import argparse
import json
import os
import re
import struct
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

import deteval
from deteval import InputError
from deteval._io.options import OPTIONS, ReadKeywords, ReadOptions
from deteval._io.sidecars.images import measure_images
from deteval.cli.options import add_reading_options, reading_keywords

SCENE = {
    "gt/a.txt": "cat 10 10 40 60\n",
    "gt/b.txt": "dog 20 20 70 50\n",
    "dt/a.txt": "0 0.9 10 10 40 60\n",
    "dt/b.txt": "1 0.8 20 20 70 50\n",
}
LAYOUT = ["--gt-box-format", "xyxy", "--dt-box-format", "xyxy", "--dt-class-offset", "0"]


def test_the_keywords_and_the_docstring_have_every_field():
    assert list(ReadKeywords.__annotations__) == list(OPTIONS)
    entries = re.findall(r"^ *([\w, ]+) : (.*)", deteval.evaluate.__doc__, re.M)
    documented = {name: kind for names, kind in entries for name in names.split(", ")}
    for name, option in OPTIONS.items():
        assert tuple(re.findall(r'"([\w-]+)"', documented[name].split("}")[0])) == option.choices
        assert ("path" in documented[name]) == bool(option.path)


def test_flags_and_keywords_give_the_same_options():
    add_reading_options(parser := argparse.ArgumentParser())
    words = "--gt-format YOLOv8 --dt-coordinates Normalized --dt-input-size 640 --classes a "
    words += "--classes b --class-map a=b --dt-image-offset 1"
    assert ReadOptions.parse(reading_keywords(parser.parse_args(words.split()))) == ReadOptions(
        gt_format="yolo",
        dt_coordinates="normalised",
        dt_input_size=640,
        classes=iter("ab"),
        class_map={"a": "b"},
        dt_image_offset=1,
    )


@pytest.mark.parametrize(
    "keywords",
    [{"dt_resize": "crop"}, {"dt_input_size": 0}, {"dt_class_offset": 0.5}, {"classes": []}],
)
def test_a_bad_value_is_refused_before_any_input_is_read(keywords):
    with pytest.raises(InputError, match=next(iter(keywords))):
        deteval.evaluate("absent.json", "absent.json", **keywords)


def test_the_flags_are_declared_without_numpy():
    program = "import sys, deteval.cli.options; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.fixture
def pipe():
    if sys.platform != "linux":
        pytest.skip("uses /dev/fd")
    ends = []

    def holding(text):
        reading, writing = os.pipe()
        os.write(writing, text.encode())
        os.close(writing)
        ends.append(reading)
        return f"/dev/fd/{reading}"

    yield holding
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("text", ["cat\ndog\n", "nc: 2\nnames: [cat, dog]\n", '["cat", "dog"]'])
def test_class_names_may_come_from_a_pipe(files, cli, pipe, text):
    files(SCENE)
    run = cli("eval", "gt", "dt", *LAYOUT, "--dt-names", pipe(text), "--json", "-")
    assert json.loads(run.out)["mmAP"] == pytest.approx(1)


@pytest.mark.parametrize("text", ["a\nb\n", "image,width\na,100\nb,100\n"])
def test_a_piped_image_list_serves_every_model(files, cli, pipe, text):
    files({**SCENE, "list.txt": "cat\ndog\n"})
    flags = ["--dt-names", "list.txt", "--image-list", pipe(text), "--resamples", 100]
    assert cli("compare", "gt", "dt", "./dt", *LAYOUT, *flags).status == 0


def test_names_are_applied_once_and_their_file_stays_guarded(files, tmp_path):
    files({"labels/a.txt": "0 .5 .5 .2 .2\n", "names.json": '["cat", "dog"]'})
    files({"labels/classes.txt": "one\ntwo\n", "dt/a.txt": "0 .5 .5 .2 .2 .9\n"})
    named, nearby = deteval.read("labels", gt_names="names.json"), deteval.read("labels")
    with pytest.warns(deteval.InputWarning), pytest.raises(InputError, match=r"names\.json"):
        deteval.write(named, "names.json", "label-studio", overwrite=True)
    assert (tmp_path / "names.json").read_text() == '["cat", "dog"]'
    (tmp_path / "labels" / "classes.txt").unlink()
    result = deteval.evaluate(nearby, "dt", image_sizes={"a": (100, 100)})
    assert result.matches.truth.classes.names == ("one", "two")


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_measuring_needs_no_warning_filter(tmp_path, monkeypatch, extension):
    # An orientation of a quarter turn, and then a field whose text lies beyond the block.
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2)
    exif += struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHII", 0x013B, 2, 50, 9999)
    Image.new("RGB", (30, 20)).save(path := tmp_path / f"a.{extension}", exif=exif)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 400)
    warnings.simplefilter("error", UserWarning)  # a RuntimeWarning is an error in every test
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        sizes = list(pool.map(measure_images, [[str(path)]] * 40))
    assert [size.tolist() for size in sizes] == [[[20, 30]]] * 40
    assert warnings.filters == before
