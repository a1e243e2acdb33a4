// What model B does differently from model A, at one threshold.

import { Fate, Outcome } from "deteval/kinds.js";

/** The data has each twin as a rank among A's detections on its image. Make it a row. */
export function resolveTwins(data) {
  const [a, b] = data.models.map((model) => model.detections.image);
  const starts = new Int32Array(data.images.length + 1);
  for (let row = 0; row < a.length; row++) starts[a[row] + 1]++;
  for (let image = 0; image < data.images.length; image++) starts[image + 1] += starts[image];
  const [byImage, next] = [new Int32Array(a.length), starts.slice()];
  for (let row = 0; row < a.length; row++) byImage[next[a[row]]++] = row;
  const twins = new Int32Array(data.twins);
  for (let row = 0; row < b.length; row++) {
    if (twins[row] >= 0) twins[row] = byImage[starts[b[row]] + twins[row]];
  }
  data.twins = twins;
}

/** Rows of B's objects (lost, found), of B's detections (newAlarms) and of A's (goneAlarms). */
export function changesOf({ twins, counterparts }, a, b, isChosen) {
  const changes = { lost: [], found: [], newAlarms: [], goneAlarms: [] };
  const { largestFirst, label } = a.model.objects;
  for (let at = 0; at < largestFirst.length; at++) {
    const row = largestFirst[at];
    if (a.fates[row] === Fate.IGNORED || !isChosen[label[row]]) continue;
    const [byA, byB] = [a.fates[row] === Fate.FOUND, b.fates[counterparts[row]] === Fate.FOUND];
    if (byA !== byB) changes[byA ? "lost" : "found"].push(counterparts[row]);
  }
  const stays = new Uint8Array(a.kept);
  const [ofA, ofB] = [a.layer.outcome, b.layer.outcome];
  const [labelA, labelB] = [a.model.detections.label, b.model.detections.label];
  const { HIT } = Outcome;
  for (let row = 0; row < b.kept; row++) {
    if (ofB[row] >= HIT || !isChosen[labelB[row]]) continue;
    const twin = twins[row];
    if (twin >= 0 && twin < a.kept && ofA[twin] < HIT) stays[twin] = 1;
    else changes.newAlarms.push(row);
  }
  for (let row = 0; row < a.kept; row++) {
    if (ofA[row] < HIT && !stays[row] && isChosen[labelA[row]]) changes.goneAlarms.push(row);
  }
  return changes;
}
