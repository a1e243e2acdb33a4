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
  return {
    ...changedObjects(counterparts, a, b, isChosen),
    ...changedAlarms(twins, a, b, isChosen),
  };
}

function changedObjects(counterparts, a, b, isChosen) {
  const [lost, found] = [[], []];
  const { largestFirst, label } = a.model.objects;
  const { FOUND, IGNORED } = Fate;
  for (let at = 0; at < largestFirst.length; at++) {
    const row = largestFirst[at];
    if (a.fates[row] === IGNORED || !isChosen[label[row]]) continue;
    const isFoundByA = a.fates[row] === FOUND;
    if (isFoundByA !== (b.fates[counterparts[row]] === FOUND))
      (isFoundByA ? lost : found).push(counterparts[row]);
  }
  return { lost, found };
}

/** There may be 500,000 of these, which typed arrays hold without growing. */
function changedAlarms(twins, a, b, isChosen) {
  const [keptA, keptB] = [a.kept, b.kept];
  const [stays, added, gone] = [
    new Uint8Array(keptA),
    new Int32Array(keptB),
    new Int32Array(keptA),
  ];
  const [ofA, ofB] = [a.layer.outcome, b.layer.outcome];
  const [labelA, labelB] = [a.model.detections.label, b.model.detections.label];
  const { HIT } = Outcome;
  let addedCount = 0;
  for (let row = 0; row < keptB; row++) {
    if (ofB[row] >= HIT || !isChosen[labelB[row]]) continue;
    const twin = twins[row];
    if (twin >= 0 && twin < keptA && ofA[twin] < HIT) stays[twin] = 1;
    else added[addedCount++] = row;
  }
  let goneCount = 0;
  for (let row = 0; row < keptA; row++) {
    if (ofA[row] < HIT && !stays[row] && isChosen[labelA[row]]) gone[goneCount++] = row;
  }
  return { newAlarms: added.subarray(0, addedCount), goneAlarms: gone.subarray(0, goneCount) };
}
