#!/usr/bin/env python3
"""Score many copies of a workload on Dask workers of limited memory, then in one process.

usage: cluster.py WORKLOAD_DIR [--detections 20000000] [--workers 2] [--memory 1.5GB] [--one-class]

The copies get image ids of their own and go into temporary Parquet parts, with the rows in random
order, so every part holds nearly every image and every score ties across partitions. The run fails
if a worker is lost, or if the two results differ in any bit. The last line is JSON.
"""

import argparse
import json
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
from distributed import Client
from pyarrow import parquet

import deteval
from deteval._io.join import align
from deteval.distributed._cluster import local_cluster

ROWS_PER_PART = 1_000_000


def write_copies(workload: Path, out: Path, detections: int, one_class: bool) -> None:
    truth, detected = align(deteval.read(workload / "gt.json"), deteval.read(workload / "dt.json"))[
        :2
    ]
    copies = -(-detections // len(detected))
    for name, rows, extra in (
        ("gt", truth, {"area": truth.area, "iscrowd": truth.crowd}),
        ("dt", detected, {"score": detected.score}),
    ):
        (out / name).mkdir()
        order = np.random.default_rng(0).permutation(copies * len(rows))
        for part, start in enumerate(range(0, len(order), ROWS_PER_PART)):
            copy, row = np.divmod(order[start : start + ROWS_PER_PART], len(rows))
            columns = {
                "image_id": copy * len(rows.images) + rows.image[row],
                "class_id": rows.label[row] * (not one_class),
                **dict(zip(("left", "top", "width", "height"), rows.boxes[row].T, strict=True)),
                **{key: column[row] for key, column in extra.items()},
            }
            parquet.write_table(pa.table(columns), out / name / f"part.{part}.parquet")


def peak_mib() -> int:
    """This process's peak resident memory. Unlike getrusage's, it owes nothing to the parent's."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def timed(evaluate, folder: Path, **options) -> tuple[dict, float, int]:
    warnings.simplefilter("ignore", deteval.InputWarning)
    start = time.perf_counter()
    result = evaluate(folder / "gt", folder / "dt", **options)
    scores = {key: result.to_dict()[key] for key in ("images", "mAP", "metrics", "classes")}
    return scores, time.perf_counter() - start, peak_mib()


def apart(function, *arguments):
    """Run in a process of its own, whose memory is not counted as this one's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workload", type=Path)
    parser.add_argument("--detections", type=int, default=20_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1.5GB", help="the limit of each worker")
    parser.add_argument("--one-class", action="store_true", help="the worst case for memory")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        apart(write_copies, args.workload, folder, args.detections, args.one_class)
        with local_cluster(args.workers, memory_limit=args.memory) as cluster, Client(cluster) as c:
            pids = c.run(os.getpid)
            scores, seconds, client_peak = timed(deteval.distributed.evaluate, folder, scheduler=c)
            peaks, intact = sorted(c.run(peak_mib).values()), c.run(os.getpid) == pids
        count = sum(entry["detections"] for entry in scores["classes"])
        print(f"{count:,} detections, {scores['images']:,} images, AP {scores['metrics']['AP']!r}")
        print(f"cluster     {seconds:7.1f} s   workers {peaks} MiB, caller {client_peak} MiB")
        expected, alone, whole = apart(timed, deteval.evaluate, folder)
        print(f"one process {alone:7.1f} s   {whole} MiB")
    if scores != expected or not intact:
        sys.exit("the results differ" if intact else "a worker was lost")
    print(json.dumps({"time": round(seconds / alone, 2), "memory": round(peaks[-1] / whole, 2)}))


if __name__ == "__main__":
    main()
