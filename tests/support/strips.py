"""Scenes that can be worked on paper: every box is 10 high, and spans `left` to `right`."""

import deteval


def strips(objects, detections, images=None, **options):
    """Evaluate (image, class, left, right) against (image, class, left, right, score)."""

    def columns(rows):
        boxes = [[row[2], 0, row[3], 10] for row in rows]
        return [row[0] for row in rows], [row[1] for row in rows], boxes

    truth = deteval.GroundTruth.from_arrays(*columns(objects), images=images)
    found = deteval.Detections.from_arrays(*columns(detections), [row[4] for row in detections])
    return deteval.evaluate(truth, found, **options)


def ranking(verdicts, scores, n_objects, images=None):
    """One class on image 0, with a perfect hit for each "T" and a false alarm for each "F"."""
    objects = [(0, "cat", 20 * at, 20 * at + 10) for at in range(n_objects)]
    free = iter(objects)
    detections = [
        (*(next(free) if verdict == "T" else (0, "cat", -50, -40)), score)
        for verdict, score in zip(verdicts, scores, strict=True)
    ]
    return strips(objects, detections, images, max_dets=10_000, accept="duplicate-detection")
