"""A data set of painted boxes, and the source of factories whose models find them."""

import json
import sys

from PIL import Image

CLASSES = ["cat", "dog"]

# A picture's one box is red for a cat and green for a dog, and its blue is the picture's number.
MODELS = """
import weakref

loaded = weakref.WeakSet()


class Finder:
    def __init__(self, misses=(), class_names=("cat", "dog")):
        self.misses, self.class_names, self.itself = misses, class_names, self
        with open("loads.txt", "a") as log:
            print(len(loaded), file=log)
        loaded.add(self)

    def __call__(self, pictures):
        print("running")
        with open("calls.txt", "a") as log:
            print(*(picture.width for picture in pictures), file=log)
        return [self.find(picture) for picture in pictures]

    def find(self, picture):
        box = picture.getbbox() or (0, 0, 9, 9)
        red, _, number = picture.getpixel(box[:2])
        picture.thumbnail((8, 8))
        if number in self.misses:
            return {"boxes": [], "scores": [], "labels": []}
        score = 1 - number / 50
        return {"boxes": [box], "scores": [score], "labels": [int(not red)]}


perfect = Finder
nearly = lambda: Finder(misses=[1])
half = lambda: Finder(misses=range(21, 41))
renamed = lambda: Finder(class_names=["feline", "canine"])
"""


def write_set(folder, sizes=((64, 48),) * 40):
    """Write pictures to images/, their labels as gt.json and in labels/, and finders.py."""
    images, objects = [], []
    for part in ("images", "labels"):
        (folder / part).mkdir()
    for number, (width, height) in enumerate(sizes, 1):
        label, x, y = number % 2, number % 7, number % 5
        picture = Image.new("RGB", (width, height))
        picture.paste((255 * (1 - label), 255 * label, number), (x, y, x + 16, y + 12))
        picture.save(folder / "images" / f"p{number}.png")
        line = label, (x + 8) / width, (y + 6) / height, 16 / width, 12 / height
        (folder / "labels" / f"p{number}.txt").write_text(" ".join(map(str, line)))
        key = 100 - number
        images.append({"id": key, "file_name": f"p{number}.png", "width": width, "height": height})
        box = {"bbox": [x, y, 16, 12], "area": 192, "iscrowd": 0}
        objects.append({"id": number, "image_id": key, "category_id": label + 5, **box})
    categories = [{"id": key, "name": name} for key, name in enumerate(CLASSES, 5)]
    truth = {"images": images, "annotations": objects, "categories": categories}
    (folder / "gt.json").write_text(json.dumps(truth))
    (folder / "data.yaml").write_text(f"val: images\nnames: {CLASSES}\n")
    (folder / "finders.py").write_text(MODELS)


def enter_set(folder, monkeypatch, **options):
    """Write the set, and work in its folder for the rest of a test."""
    write_set(folder, **options)
    monkeypatch.chdir(folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "finders", raising=False)
