"""Ten times the input takes about ten times the memory and the steps, not a hundred times."""

import runpy
import sys
import tracemalloc
from pathlib import Path

import pytest

CASES = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "growth_cases.py"))["CASES"]


def cost(work):
    """Return the peak of memory, and the number of calls that Python makes in this thread."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    tracemalloc.start()
    sys.setprofile(count)
    try:
        work()
        return tracemalloc.get_traced_memory()[1], calls
    finally:
        sys.setprofile(None)
        tracemalloc.stop()


@pytest.mark.filterwarnings("ignore::deteval.InputWarning")
@pytest.mark.parametrize("name", ["dense-tuning", "regions-and-free-labels", "numbered-classes"])
def test_growth_is_linear(tmp_path_factory, name):
    first, small, large = (CASES[name][0](tmp_path_factory.mktemp("in"), n) for n in (20, 80, 800))
    first()  # so that imports do not count
    for before, after in zip(cost(small), cost(large), strict=True):
        assert after < 15 * before
