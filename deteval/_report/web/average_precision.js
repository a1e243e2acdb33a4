// Precision-recall curves and AP under the selection. curves/interpolation.py defines them, and
// the browser tests hold these to its values.

import { Outcome } from "deteval/kinds.js";

/** Each class's points at which recall rises, in flat arrays. */
export class Curves {
  constructor(model, { outcome, finder, weight }, classCount) {
    const [detected, truth] = [model.detections.label, model.objects.label];
    this.objects = new Float64Array(classCount);
    this.alarms = new Int32Array(classCount);
    this.starts = new Int32Array(classCount + 1);
    const fractional = new Map(); // the gain of each hit that is not worth 1
    for (let row = 0; row < finder.length; row++) {
      this.objects[truth[row]] += weight[row];
      if (finder[row] < 0) continue;
      this.starts[truth[row] + 1]++;
      if (weight[row] !== 1) fractional.set(finder[row], weight[row]);
    }
    for (let label = 0; label < classCount; label++) this.starts[label + 1] += this.starts[label];
    this.hits = new Float64Array(this.starts[classCount]);
    this.precision = new Float64Array(this.hits.length);
    const [next, found, alarms] = [this.starts.slice(), new Float64Array(classCount), this.alarms];
    const { HIT } = Outcome;
    for (let row = 0; row < outcome.length; row++) {
      if (outcome[row] < HIT) alarms[detected[row]]++;
      else if (outcome[row] === HIT) {
        const label = detected[row];
        found[label] += fractional.size ? (fractional.get(row) ?? 1) : 1;
        this.hits[next[label]] = found[label];
        this.precision[next[label]++] = found[label] / (found[label] + alarms[label]);
      }
    }
    this.envelope = this.precision.slice();
    for (let label = 0; label < classCount; label++) {
      for (let at = this.starts[label + 1] - 2; at >= this.starts[label]; at--) {
        this.envelope[at] = Math.max(this.envelope[at], this.envelope[at + 1]);
      }
    }
  }

  /** The envelope at the first point that reaches each recall, or with `past`, exceeds it. */
  heights(label, recalls, past = false) {
    const heights = new Float64Array(recalls.length);
    let column = 0;
    for (let at = this.starts[label]; at < this.starts[label + 1]; at++) {
      const reached = this.hits[at] / this.objects[label];
      while (past ? recalls[column] < reached : recalls[column] <= reached) {
        heights[column++] = this.envelope[at];
      }
    }
    return heights;
  }

  averagePrecision(label, { interpolation, recallGrids }) {
    if (!(this.objects[label] > 0)) return Number.NaN;
    if (interpolation in recallGrids) {
      const heights = this.heights(label, recallGrids[interpolation]);
      return heights.reduce((total, height) => total + height, 0) / heights.length;
    }
    if (interpolation.startsWith("trapezoid")) {
      return this.#trapezoids(label, recallGrids.coco101, interpolation.endsWith("to_one"));
    }
    const values = interpolation === "all_points" ? this.envelope : this.precision;
    let [area, before] = [0, 0];
    for (let at = this.starts[label]; at < this.starts[label + 1]; at++) {
      area += (this.hits[at] - before) * values[at];
      before = this.hits[at];
    }
    return area / this.objects[label];
  }

  #trapezoids(label, recalls, toOne) {
    const heights = this.heights(label, recalls, true);
    const [first, stop] = [this.starts[label], this.starts[label + 1]];
    if (toOne && stop > first) {
      const found = this.hits[stop - 1];
      const reached = found / this.objects[label];
      const slope = found / (found + this.alarms[label]) / Math.max(1 - reached, 1e-300);
      recalls.forEach((recall, at) => {
        if (recall >= reached) heights[at] = slope * (1 - recall);
      });
    }
    let area = 0;
    for (let at = 1; at < recalls.length; at++) {
      area += ((recalls[at] - recalls[at - 1]) * (heights[at] + heights[at - 1])) / 2;
    }
    return area;
  }
}
