"""Runs a model on all pictures, batch by batch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from deteval._data import Detections
from deteval._models.batches import Batch, as_detections
from deteval._models.journal import Journal
from deteval._models.pictures import Picture, Pictures
from deteval._models.runner import Runner
from deteval._utils import parallel
from deteval._utils.errors import InputError
from deteval._utils.params import require_count
from deteval._utils.text import pluralize


def run_model(
    runner: Runner,
    pictures: Pictures,
    name: str,
    batch: int = 1,
    journal: Journal | None = None,
    earlier: Sequence[Batch] = (),
) -> Detections:
    """Return the detections of all pictures. `earlier` holds the batches that `journal` has."""
    require_count("batch", batch)
    if journal and not _are_repeatable(earlier, runner, pictures, name):
        journal.clear()
        earlier = ()
    batches, total = list(earlier), len(pictures)
    done = n_earlier = sum(len(one.columns) for one in batches)
    for decoded in _read_ahead(pictures.read(done), batch):
        batches.append(Batch.run(runner, decoded, name))
        if journal:
            journal.add(batches[-1])
        done += len(decoded)
        parallel.report(f"Running {name}", done, max(done, total))
    if not batches:
        raise InputError(f"There is no picture to run {name} on.", "no-images")
    detections = as_detections(batches, runner, pictures, name)
    if not n_earlier:
        return detections
    note = f"Went on from a run that had stopped after {pluralize(n_earlier, 'picture')}."
    return detections.with_metadata(notes=(*detections.metadata.notes, note))


def _are_repeatable(
    batches: Sequence[Batch], runner: Runner, pictures: Pictures, name: str
) -> bool:
    """Run the fullest, the emptiest and the last batch again.

    Weights on a hub, or the files that a factory reads, may have changed unseen. A stricter filter
    shows most in the fullest batch, and a looser one in the emptiest.
    """
    if not batches:
        return True
    counts = [len(batch.columns.label) for batch in batches]
    for index in sorted({counts.index(max(counts)), counts.index(min(counts)), len(counts) - 1}):
        start = sum(len(batch.columns) for batch in batches[:index])
        decoded = list(islice(pictures.read(start), len(batches[index].columns)))
        if not Batch.run(runner, decoded, name).agrees_with(batches[index]):
            return False
    return True


def _read_ahead(pictures: Iterator[Picture], size: int) -> Iterator[list[Picture]]:
    """Yield batches, and meanwhile gather the next on another thread."""

    def gather() -> list[Picture]:
        return list(islice(pictures, size))

    with parallel.background(parallel.thread_count()) as reader:
        upcoming = reader.submit(gather)
        while batch := upcoming.result():
            upcoming = reader.submit(gather)
            yield batch
