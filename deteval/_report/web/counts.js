// Count the outcomes at a score threshold.

import { Fate, Outcome } from "deteval/kinds.js";

const CODES = 8; // more than there are outcomes, or fates

/** The detections and objects of each outcome and fate, by a column such as "label" or "image". */
export class Tally {
  constructor({ model, layer, fates, kept }, column, length) {
    this.outcomes = new Float64Array(length * CODES);
    this.fates = new Float64Array(length * CODES);
    const [detections, objects] = [model.detections[column], model.objects[column]];
    const { outcome, weight } = layer;
    for (let row = 0; row < kept; row++) this.outcomes[detections[row] * CODES + outcome[row]]++;
    for (let row = 0; row < fates.length; row++) {
      this.fates[objects[row] * CODES + fates[row]] += weight[row];
    }
  }

  /** The counts of some classes or images together. */
  of(members) {
    const [outcomes, fates] = [new Array(CODES).fill(0), new Array(CODES).fill(0)];
    for (const member of members) {
      for (let code = 0; code < CODES; code++) {
        outcomes[code] += this.outcomes[member * CODES + code];
        fates[code] += this.fates[member * CODES + code];
      }
    }
    const hits = fates[Fate.FOUND];
    const alarms = sum(outcomes.slice(0, Outcome.HIT));
    const misses = sum(fates.slice(0, Fate.FOUND));
    return {
      outcomes,
      fates,
      hits,
      alarms,
      misses,
      objects: hits + misses,
      ...rates(hits, alarms, misses),
    };
  }
}

export function rates(hits, alarms, misses) {
  return {
    precision: hits / (hits + alarms),
    recall: hits / (hits + misses),
    f1: (2 * hits) / (2 * hits + alarms + misses),
  };
}

export function sum(values) {
  return values.reduce((total, value) => total + value, 0);
}

/** The mean of the values that are not NaN. */
export function definedMean(values) {
  const defined = values.filter((value) => !Number.isNaN(value));
  return sum(defined) / defined.length;
}

/**
 * Call `visit(truth, detected, side, row)` once for each object that counts, and for each false
 * alarm that is not an object's mistaken class. No match is -1.
 */
export function visitConfusion({ model, layer, fates, kept }, visit) {
  const { outcome, mistaken } = layer;
  const [detected, truth] = [model.detections.label, model.objects.label];
  const isUsed = new Uint8Array(kept);
  for (let row = 0; row < fates.length; row++) {
    if (fates[row] === Fate.IGNORED) continue;
    const other = mistaken[row];
    let label = fates[row] === Fate.FOUND ? truth[row] : -1;
    if (label < 0 && other >= 0 && other < kept && outcome[other] < Outcome.HIT) {
      label = detected[other];
      isUsed[other] = 1;
    }
    visit(truth[row], label, "objects", row);
  }
  for (let row = 0; row < kept; row++) {
    if (outcome[row] < Outcome.HIT && !isUsed[row]) visit(-1, detected[row], "detections", row);
  }
}

/** Hits, false alarms and the sum of their scores, in equal bins that are closed on the left. */
export function binByScore({ model, layer }, isChosen, edges) {
  const { score, label } = model.detections;
  const { outcome, finder, weight } = layer;
  const bins = edges.map((low) => ({ low, hits: 0, alarms: 0, scores: 0, gain: 0 }));
  let row = 0;
  const ends = new Int32Array(edges.length);
  for (let at = edges.length - 1; at >= 0; at--) {
    let [hits, alarms, scores] = [0, 0, 0];
    for (const low = edges[at]; row < score.length && score[row] >= low; row++) {
      if (outcome[row] === Outcome.IGNORED || !isChosen[label[row]]) continue;
      if (outcome[row] === Outcome.HIT) hits++;
      else alarms++;
      scores += score[row];
    }
    Object.assign(bins[at], { hits, alarms, scores });
    ends[at] = row;
  }
  for (let object = 0; object < finder.length; object++) {
    const found = finder[object];
    if (found < 0 || found >= row || !isChosen[label[found]]) continue;
    let [low, high] = [0, edges.length - 1];
    while (low < high) {
      const middle = (low + high + 1) >> 1;
      if (ends[middle] > found) low = middle;
      else high = middle - 1;
    }
    bins[low].gain += weight[object];
  }
  return bins;
}
