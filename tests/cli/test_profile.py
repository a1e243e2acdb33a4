import os
import pickle
import subprocess
import sys
import zipfile

import pytest
from support.graphs import node, ones, save

from deteval import InputError
from deteval.cost import profile


@pytest.fixture
def model(tmp_path):
    """Takes any batch, and declares any height and width though only 6 x 6 fits."""
    nodes = [
        node("Conv", "x w", "maps"), node("Relu", "maps", "active"),
        node("Flatten", "active", "rows"), node("Gemm", "rows v"),
    ]  # fmt: skip
    weights = {"w": ones(8, 3, 3, 3), "v": ones(128, 10)}
    return save(tmp_path, nodes, {"x": ("batch", 3, "h", "w")}, weights, external=True)


@pytest.mark.parametrize(
    "shape", ["2 3 6 6", "2,3,6,6", "2x3x6x6", "[2, 3, 6, 6]", "x=2,3,6,6", "x 2 3 6 6"]
)
def test_json(cli, model, shape):
    found = cli("profile", model, "--input-shape", *shape.split(), "--runs", 3, "--json", "-").json
    macs = 2 * (16 * 216 + 1280)
    assert (found["schema"], found["macs"], found["flops"]) == (1, macs, 2 * macs)
    assert (found["parameters"], found["parameter_bytes"]) == (1496, 4 * 1496)
    assert found["memory_access_bytes"] == 4 * (216 + 216 + 256 + 2 * 256 + 256 + 1280 + 20)
    assert [layer["type"] for layer in found["layers"]] == ["Conv", "Relu", "Gemm"]
    assert found["fps"] == pytest.approx(2000 / found["latency_ms"])
    assert found["flops_per_second"] == pytest.approx(2000 * macs / found["latency_ms"])
    assert found["timing"]["runs"] == 3


def test_the_summary_labels_every_unit(cli, model):
    out = cli("profile", model, "--input-shape", 1, 3, 6, 6, "--threads", 1, "--per-layer").out
    for part in (
        "4.74 kMACs",
        "9.47 kFLOPs",
        "FLOPS",
        "Relu x1",
        "1 thread:",
        "onnxruntime",
        "1x8x4x4",
    ):
        assert part in out


def test_without_runs_nothing_is_timed(cli, model):
    found = cli("profile", model, "--input-shape", 1, 3, 6, 6, "--runs", 0, "--json", "-").json
    assert [found[key] for key in ("latency_ms", "fps", "timing")] == [None] * 3


def refusal(run):
    assert (run.status, run.out, run.err.count("\n")) == (2, "", 1)
    return run.err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "dynamic shape, [batch, 3, h, w]"),
        ("--input-shape 3 6 6", "[3, 6, 6] does not fit"),
        ("--input-shape 1 6 6 3", "[1, 6, 6, 3] does not fit"),
        ("--input-shape 1 3 7 7 --runs 0", "does not run on x [1, 3, 7, 7]"),
        ("--input-shape 0 3 6 6", "above 0"),
        ("--input-shape -1 3 6 6", "above 0"),
        ("--input-shape 1 3 6.5 6", "whole numbers"),
        ("--input-shape 1 3 99999 99999", "smaller batch"),
        ("--input-shape image 1 3 6 6", "no input 'image'"),
        ("--input-shape 1 3 6 6 --input-shape 1", "no input number 2"),
        ("--input-shape 1 3 6 6 --runs -1", "runs must be"),
        ("--input-shape 1 3 6 6 --provider Abacus", "no provider 'Abacus'"),
    ],
)
def test_bad_options(cli, model, words, message):
    assert message in refusal(cli("profile", model, *words.split()))


@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b"<html>"])
def test_a_corrupt_file(cli, model, damage):
    model.write_bytes(damage(model.read_bytes()))
    assert "not an ONNX model, or is corrupt" in refusal(cli("profile", model))


def test_missing_files(cli, model):
    model.with_name("weights.bin").unlink()
    assert "weights.bin" in refusal(cli("profile", model, "--input-shape", 1, 3, 6, 6))
    assert "No such file" in refusal(cli("profile", model.with_name("other.onnx")))


def test_the_model_is_not_overwritten(cli, model):
    assert "is an input" in refusal(cli("profile", model, "--json", model))


def test_a_checkpoint_is_never_unpickled(cli, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    plain, zipped = tmp_path / "renamed.onnx", tmp_path / "model.pt"
    plain.write_bytes(pickle.dumps(MakesFolder()))
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.write(plain, "model/data.pkl")
    for path in plain, zipped:
        assert "pickled checkpoint" in refusal(cli("profile", path))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("module", "extra"), [("onnx", "onnx"), ("onnxruntime", "onnx"), ("torch", "torch")]
)
def test_a_missing_extra(cli, model, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    name = "zoo:build" if extra == "torch" else model
    assert f'pip install ".[{extra}]"' in refusal(cli("profile", name, "--input-shape", 1))


def test_what_is_no_model_is_refused():
    with pytest.raises(InputError, match="Cannot profile a dict"):
        profile({"weight": [1.0]}, (1, 1))


@pytest.mark.slow
def test_runtimes_are_imported_only_on_use():
    program = "import sys, deteval.cost, deteval.cli.profile; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "deteval.cost" in loaded
    assert {"torch", "onnx", "onnxruntime", "matplotlib"}.isdisjoint(loaded)


def test_an_incomplete_count_is_a_lower_bound_here_and_unknown_in_tradeoff(cli, tmp_path):
    nodes = [node("Conv", "x w", "h"), node("Backbone", "h", "y", domain="ours")]
    partial = save(tmp_path, nodes, {"x": [1, 1, 3, 3]}, {"w": ones(1, 1, 1, 1)})
    run = cli("profile", partial, "--runs", 0, "--json", tmp_path / "partial.json")
    assert "at least 18 FLOPs" in run.out
    (tmp_path / "models.csv").write_text("model,accuracy,GFLOPs\na,0.9,partial.json\nb,0.5,1\n")
    report = cli("tradeoff", tmp_path / "models.csv", "--max-flops", "2G", "--json", "-").json
    assert (report["best"], report["frontier"]) == ("b", ["b"])
