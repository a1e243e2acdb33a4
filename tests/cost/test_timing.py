import itertools

import pytest

from deteval import InputError
from deteval.cost import measure_latency
from deteval.cost._quantities import with_prefix


class Device:
    """Queues work, which takes its time only when it is waited for."""

    def __init__(self, seconds):
        self.seconds, self.queued, self.now = iter(seconds), 0, 0

    def launch(self):
        self.queued += next(self.seconds)

    def wait(self):
        self.now, self.queued = self.now + self.queued, 0

    def measure(self, **options):
        return measure_latency(
            self.launch, synchronize=self.wait, clock=lambda: self.now, **options
        )


def test_warm_up_is_left_out_and_the_device_is_waited_for():
    latency = Device([9, 9, *(n / 1000 for n in range(21, 0, -1))]).measure(
        warmup=2, runs=21, frames=4
    )
    assert (latency.median_ms, latency.p95_ms, latency.fps) == pytest.approx((11, 20, 4000 / 11))


@pytest.mark.parametrize(("seconds", "runs"), [(2, 20), (1 / 64, 64), (1e-6, 1000)])
def test_quick_calls_are_repeated_more_often(seconds, runs):
    assert len(Device(itertools.repeat(seconds)).measure().times_ms) == runs


@pytest.mark.parametrize("options", [{"runs": 0}, {"warmup": -1}, {"frames": 1.5}])
def test_bad_counts_are_refused(options):
    with pytest.raises(InputError, match="whole number"):
        measure_latency(list, **options)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0 B"), (999, "999 B"), (999_500, "1.00 MB"), (25_557_032, "25.6 MB"),
        (714_188_480, "714 MB"), (9.996e9, "10.0 GB"), (1.5e12, "1.50 TB"), (2e18, "2000 PB"),
    ],
)  # fmt: skip
def test_prefixes(value, text):
    assert with_prefix(value, "B") == text
