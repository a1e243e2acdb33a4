import json
import tarfile

import pytest

# Each benchmark's two inputs, within a sample.
INPUTS = {
    "kitti": ("label_2", "results"),
    "nuscenes": ("v1.0-mini", "results.json"),
    "wider": ("ground_truth", "pred"),
    "visdrone": ("annotations", "results"),
    "crowdhuman": ("gt.odgt", "dt.odgt"),
    "citypersons": ("gt.json", "dt.json"),
}


@pytest.fixture(scope="session")
def public(data, tmp_path_factory):
    """By name, a public sample's ground truth, detections and protocol, and what is expected."""
    root = tmp_path_factory.mktemp("samples")

    def sample(name):
        folder, benchmark = data / name, name.partition("_")[0]
        expected = json.loads((folder / "expected.json").read_text())
        if (packed := folder / "inputs.tar.gz").exists() and not (folder := root / name).exists():
            with tarfile.open(packed) as archive:
                archive.extractall(folder, filter="data")
        paths = [folder / part for part in INPUTS[benchmark]]
        return (*paths, benchmark.replace("wider", "widerface")), expected

    return sample
