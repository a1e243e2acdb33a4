#!/usr/bin/env python3
"""Measure what the search for leaks finds, and what it costs.

usage: leaks.py PHOTOGRAPHS [--pictures 3000] [--descriptors 100000]

PHOTOGRAPHS is a folder of photographs, of which no two are copies. Half of them are the training
set. The test set has the other half, and an altered copy of each training picture. The cost is
CPU time on one thread, over that of only decoding the same files at reduced size. The index alone
is timed on descriptors of crops of the photographs. The last line is JSON.
"""

import argparse
import json
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from deteval._analysis.audit import copies
from deteval._io.sidecars.images import image_files
from deteval._utils import parallel

TEST_SHARE, LEAKED_SHARE = 0.2, 0.05


def brightened(image, factor):
    return ImageEnhance.Brightness(image).enhance(factor)


def halved(image, resample=Image.Resampling.BICUBIC):
    return image.resize((image.width // 2, image.height // 2), resample)


# Each change, and the quality of the JPEG that is saved after it.
CHANGES = {
    "recompressed": (lambda image: image, 30),
    "halved": (halved, 75),
    "halved, nearest neighbour": (lambda image: halved(image, Image.Resampling.NEAREST), 75),
    "stretched to 640 by 640": (lambda image: image.resize((640, 640)), 75),
    "shrunk to 96 by 96": (lambda image: image.resize((96, 96)), 75),
    "flipped": (lambda image: image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), 75),
    "turned": (lambda image: image.transpose(Image.Transpose.ROTATE_90), 75),
    "brightened by 15%": (lambda image: brightened(image, 1.15), 75),
    "darkened by 20%": (lambda image: brightened(image, 0.8), 75),
    "all at once": (
        lambda image: (
            brightened(image, 1.1).resize((320, 320)).transpose(Image.Transpose.TRANSPOSE)
        ),
        50,
    ),
}


def search(test, train):
    return copies.find_copies(*(copies.read_thumbnails(paths, "") for paths in (test, train)))


def cpu_seconds(call, *arguments):
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def planted(photographs, folder):
    """Return the share of the copies of each kind that is found, and the false pairs."""
    train, unrelated = photographs[::2], photographs[1::2]
    kinds = [list(CHANGES)[at % len(CHANGES)] for at in range(len(train))]
    test = [str(folder / f"copy{at}.jpg") for at in range(len(train))]
    for original, path, kind in zip(train, test, kinds, strict=True):
        change, quality = CHANGES[kind]
        change(Image.open(original).convert("RGB")).save(path, quality=quality)
    pairs = search(test + unrelated, train)
    right = Counter(kinds[at] for at, copy in pairs.items() if copy.original == at)
    for kind, count in Counter(kinds).items():
        print(f"{kind:28} {right[kind]} of {count}")
    return {"recall": right.total() / len(train), "false_pairs": len(pairs) - right.total()}


def crops(photographs, count, size):
    """Yield different pictures, each a mosaic of four random parts of the photographs."""
    random, (width, height) = np.random.default_rng(0), size
    sources = [copies.open_reduced(path, 192, "RGB") for path in photographs]
    for _ in range(count):
        mosaic = Image.new("RGB", size)
        for corner in np.ndindex(2, 2):
            box = [*random.uniform(0, 64, 2), *random.uniform(128, 192, 2)]
            part = sources[random.integers(len(sources))].resize((width // 2, height // 2), 2, box)
            mosaic.paste(part, (corner[0] * width // 2, corner[1] * height // 2))
        yield mosaic


def decode(paths):
    for path in paths:
        with Image.open(path) as image:
            image.draft("L", (copies.SIDE, copies.SIDE))
            image.load()


def whole_search(photographs, count, folder):
    """Return the seconds for each picture, of decoding and of the whole search."""
    paths = [str(folder / f"{at}.jpg") for at in range(count)]
    for path, picture in zip(paths, crops(photographs, count, (640, 480)), strict=True):
        picture.save(path, quality=95)
    n_test = int(count * TEST_SHARE)
    test, train = paths[:n_test], paths[n_test:]
    test[: int(n_test * LEAKED_SHARE)] = train[: int(n_test * LEAKED_SHARE)]
    runs = [(cpu_seconds(decode, test + train), cpu_seconds(search, test, train)) for _ in range(3)]
    return np.min(runs, axis=0) / count


def index_alone(photographs, count):
    """Return the seconds for each picture, of building the index and searching it."""
    thumbnails = crops(photographs, count, (copies.SIDE, copies.SIDE))
    descriptors, _ = copies.describe(np.stack([one.convert("L") for one in thumbnails]))
    n_test = int(count * TEST_SHARE)
    return cpu_seconds(copies.nearest, descriptors[:n_test], descriptors[n_test:]) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs")
    parser.add_argument("--pictures", type=int, default=3000)
    parser.add_argument("--descriptors", type=int, default=100_000)
    arguments = parser.parse_args()
    photographs = list(image_files(arguments.photographs).values())
    with tempfile.TemporaryDirectory() as folder, parallel.using(1):
        figures = planted(photographs, Path(folder))
        decoding, searching = whole_search(photographs, arguments.pictures, Path(folder))
        indexing = index_alone(photographs, arguments.descriptors)
    print(f"decoding {arguments.pictures:,} pictures: {decoding * 1e3:.3f} ms each")
    print(f"the whole search of them: {searching * 1e3:.3f} ms each")
    print(f"the index of {arguments.descriptors:,}: {indexing * 1e3:.3f} ms each")
    ratios = {
        "search_over_decoding": searching / decoding,
        "index_over_decoding": indexing / decoding,
    }
    print(json.dumps(figures | ratios))


if __name__ == "__main__":
    main()
