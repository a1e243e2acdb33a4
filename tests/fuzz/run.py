"""Coverage-guided fuzzing of the compiled parsers, each against an independent reader.

usage: run.py json|rle|text CORPUS_DIR [libFuzzer options]

`make fuzz` builds the kernels with AddressSanitizer and UBSan and runs this. An input that fails
is saved; put it in `FINDINGS` of test_targets.py once it is mended.
"""

import sys
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.fuzz_targets import SEEDS, TARGETS

if __name__ == "__main__":
    program, name, corpus, *options = sys.argv
    Path(corpus).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[name]):
        Path(corpus, f"seed-{number}").write_bytes(seed)
    atheris.Setup([program, corpus, *options], TARGETS[name])
    atheris.Fuzz()
