"""Small sets of cats and dogs, with the errors that a test of the page needs."""

import deteval

CAT, DOG = 1, 2
BOX = [100, 100, 100, 100]


def label(category, box=BOX, image=1, **more):
    return {"image_id": image, "category_id": category, "bbox": box} | more


def detection(category, score, box=BOX, image=1):
    return label(category, box, image, score=score)


def truth_of(objects):
    last = max(row["image_id"] for row in objects)
    return {
        "images": [
            {"id": at, "file_name": f"{at}.jpg", "width": 640, "height": 480}
            for at in range(1, last + 1)
        ],
        "categories": [{"id": CAT, "name": "cat"}, {"id": DOG, "name": "dog"}],
        "annotations": [{"id": at} | row for at, row in enumerate(objects, 1)],
    }


def among_hits(objects, detections):
    """Add 60 images with one good detection each, which make the model one to trust."""
    boxes = {at: [at, 50, 90 + at, 120] for at in range(10, 70)}
    objects = objects + [label(1 + at % 2, box, at) for at, box in boxes.items()]
    hits = [
        detection(1 + at % 2, 0.3 + at / 101, [x + 1, y, w, h], at)
        for at, (x, y, w, h) in boxes.items()
    ]
    return deteval.evaluate(truth_of(objects), detections + hits)
