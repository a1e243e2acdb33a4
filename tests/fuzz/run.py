"""Coverage-guided fuzzing of the parsers.

usage: run.py TARGET CORPUS_DIR [libFuzzer options]

The targets json, png, records, rle and text compare a compiled parser with an independent reader.
The targets labels, saved and settings run the readers that are written in Python.

`make fuzz` builds the kernels with AddressSanitizer and UBSan and runs this. An input that fails
is saved; put it in `FINDINGS` of test_targets.py once it is fixed.
"""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))


def import_with_coverage():
    """Import the Python readers now, since only what is imported here guides the fuzzer."""
    with atheris.instrument_imports(include=["deteval"]):
        for package in map(import_module, ["deteval._io", "deteval._analysis.tuning"]):
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                import_module(module.name)
        import_module("deteval._api.saving")


if __name__ == "__main__":
    program, name, corpus, *options = sys.argv
    if is_python := name in ("labels", "saved", "settings"):
        import_with_coverage()
    targets = import_module("support.fuzz_readers" if is_python else "support.fuzz_targets")
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(targets.SEEDS[name]):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    longest = max(700, *(2 * len(seed) for seed in targets.SEEDS[name]))
    atheris.Setup([program, corpus, f"-max_len={longest}", *options], targets.TARGETS[name])
    atheris.Fuzz()
