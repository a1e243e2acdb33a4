"""Outputs that are open already, closed or full, and signals."""

import json
import signal
import subprocess
import sys
import time

import pytest

from deteval._utils import parallel
from deteval._utils.outputs import write_folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices")


def shell(line, *words):
    command = ["bash", "-c", f'"$@" {line}', "-", sys.executable, "-m", "deteval", *words]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    "line", ["--json /dev/stdout >> log", "--json /dev/stderr 2>> log", "--json /dev/fd/3 3>> log"]
)
def test_a_log_keeps_its_earlier_lines(files, demo, tmp_path, line):
    files({"log": "earlier\n"})
    assert shell(line, "eval", *demo).returncode == 0
    first, rest = (tmp_path / "log").read_text().split("\n", 1)
    assert first == "earlier"
    assert "mmAP" in json.JSONDecoder().raw_decode(rest)[0]


@pytest.mark.parametrize(("line", "status"), [(">&-", 2), ("2>&-", 0), ("2>/dev/full", 2)])
def test_a_broken_stream_is_no_failed_gate(fixtures, line, status):
    case = fixtures / "cases" / "xyxy-as-xywh"  # which gets a warning, once accepted
    run = shell(line, "eval", case / "gt.json", case / "dt.json", "--accept", "box-format")
    assert run.returncode == status
    assert "Traceback" not in run.stderr
    assert "warning:" not in run.stdout


@pytest.mark.slow
def test_termination_leaves_no_partial_output(files, tmp_path):
    rows = "".join(f"{n},cat,0.1,0.1,0.5,0.5\n" for n in range(60_000))
    files({"gt.csv": "image,class,xmin,ymin,xmax,ymax\n" + rows})
    command = [sys.executable, "-m", "deteval", "convert", "gt.csv", "out", "--to", "yolo"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not list(tmp_path.glob(".*.partial/1.txt")):
            time.sleep(0.002)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert [path.name for path in tmp_path.iterdir()] == ["gt.csv"]


def test_writing_many_files_shows_progress(tmp_path):
    steps = []
    with parallel.using(progress=lambda *step: steps.append(step)):
        write_folder(str(tmp_path / "out"), {"a.txt": "", "b.txt": ""})
    assert steps == [("Writing", 1, 2), ("Writing", 2, 2)]


def test_a_matrix_takes_a_line_for_each_row(files, cli):
    files({"c.csv": "label,prediction\n" + "".join(f"{n},{n}\n" for n in range(300))})
    run = cli("classify", "c.csv", "--json", "-")
    assert run.json["confusion_matrix"] == [[int(a == b) for a in range(300)] for b in range(300)]
    assert run.out.count("\n") < 300 * 25
