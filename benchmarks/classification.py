#!/usr/bin/env python3
"""Time deteval's classification report beside scikit-learn's functions for the same metrics.

usage: classification.py [binary] [classes] [--runs 3] [--threads N]

binary is 1,000,000 samples; classes is 50,000 samples of 1,000 classes. Both tools get the same
arrays, in turn, and must agree to 1e-12. scikit-learn computes each class's values once, and the
means are taken from those. The last line is JSON: deteval's median time over scikit-learn's.
"""

import argparse
import json
import statistics
import sys
import time

import numpy as np
from sklearn import metrics

from deteval import classification


def binary(rng):
    labels = (rng.random(1_000_000) < 0.1).astype(np.int64)
    return labels, 1 / (1 + np.exp(1.5 - rng.normal(2.5 * labels)))


def classes(rng):
    labels = rng.permutation(50_000) % 1_000
    scores = rng.standard_normal((50_000, 1_000), np.float32)
    scores[np.arange(50_000), labels] += 4
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return labels, scores


def with_scikit_learn(labels, scores):
    predictions = (scores >= 0.5).astype(np.int64) if scores.ndim == 1 else scores.argmax(axis=1)
    metrics.confusion_matrix(labels, predictions)
    precision, recall, f1, support = metrics.precision_recall_fscore_support(labels, predictions)
    found = {
        "accuracy": metrics.accuracy_score(labels, predictions),
        "kappa": metrics.cohen_kappa_score(labels, predictions),
        "macro_precision": precision.mean(),
        "macro_recall": recall.mean(),
        "macro_f1": f1.mean(),
        "weighted_f1": np.average(f1, weights=support),
        "roc_auc": metrics.roc_auc_score(labels, scores, multi_class="ovr"),
        "average_precision": metrics.average_precision_score(labels, scores),
    }
    if scores.ndim == 2:
        found["top5"] = metrics.top_k_accuracy_score(labels, scores, k=5)
    return found


def timed(function, *arguments, **keywords):
    start = time.perf_counter()
    output = function(*arguments, **keywords)
    return time.perf_counter() - start, output


def with_deteval(labels, scores, threads):
    return classification.evaluate(labels, scores=scores, threads=threads).to_dict()["metrics"]


def main():
    workloads = {"binary": binary, "classes": classes}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(workloads))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()

    ratios = {}
    for name in args.workloads:
        labels, scores = workloads[name](np.random.default_rng(0))
        rounds = []
        for _ in range(args.runs):
            own_seconds, found = timed(with_deteval, labels, scores, args.threads)
            peer_seconds, expected = timed(with_scikit_learn, labels, scores)
            if differ := [key for key in expected if not abs(found[key] - expected[key]) <= 1e-12]:
                sys.exit(f"the tools disagree on {differ}")
            rounds.append((own_seconds, peer_seconds))
        own, peer = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:8} deteval {own:7.3f} s   scikit-learn {peer:7.3f} s")
        ratios[name] = round(own / peer, 3)
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
