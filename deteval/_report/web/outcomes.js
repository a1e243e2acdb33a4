// What became of each detection and object, at one IoU threshold and within some groups.
// Python did the matching: this only applies its layers. See explorer/model.py.

import { Fate, Outcome } from "deteval/kinds.js";

const PAST_LIMIT = Outcome.IGNORED + 1; // the one reason for a miss that is no type of error

/** Add to a model the layer of each threshold, and the members of each group. */
export function addLayers(model, { layers, groups, doubts }, imageCount) {
  model.doubts = doubts;
  let previous = model.firstLayer;
  model.layers = layers.map((patch) => {
    const [reason, mistaken] = [previous.reason.slice(), new Int32Array(previous.mistaken)];
    previous = applyPatch({ ...withOwnMatches(previous), reason, mistaken }, patch);
    return previous;
  });
  model.groups = groups.map((group) => {
    const { detections } = group;
    if (!group.images)
      return { ...group, mask: detections && maskOf(detections.length, (row) => detections[row]) };
    const flags = new Uint8Array(imageCount);
    for (const image of group.images) flags[image] = 1;
    return { images: flags, members: group.images };
  });
}

/** The layer in which all that lies outside the groups is ignored, with each object's weight. */
export function outcomesOf(model, iou, groups) {
  const layer = { ...(model.layers?.[iou] ?? model.firstLayer), weight: model.objects.weight };
  if (!groups.length) return layer;
  const narrowed = { ...withOwnMatches(layer), weight: layer.weight.slice() };
  const members = groups.map((group) => model.groups[group]);
  for (const { objects, mask, patches } of members.filter((group) => group.objects)) {
    narrow(narrowed, objects, mask);
    applyPatch(narrowed, patches[iou]);
  }
  for (const group of members.filter((each) => each.images)) {
    group.onObjects ??= Uint8Array.from(model.objects.image, (at) => group.images[at]);
    const { image } = model.detections;
    group.mask ??= maskOf(image.length, (row) => group.images[image[row]]);
    narrow(narrowed, group.onObjects, group.mask);
  }
  return narrowed;
}

/** How many detections reach a score. They are the first ones. */
export function keptCount(model, score) {
  const scores = model.detections.score;
  let [low, high] = [0, scores.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (scores[middle] >= score) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function fatesOf({ finder, reason, weight }, kept) {
  const fates = new Uint8Array(finder.length);
  for (let row = 0; row < fates.length; row++) {
    if (!weight[row]) fates[row] = Fate.IGNORED;
    else if (finder[row] >= 0) fates[row] = finder[row] < kept ? Fate.FOUND : Fate.LOW_SCORE;
    else if (reason[row] === PAST_LIMIT) fates[row] = Fate.PAST_LIMIT;
    else if (reason[row] === Outcome.CLASSIFICATION) fates[row] = Fate.CLASSIFICATION;
    else if (reason[row] === Outcome.LOCALISATION) fates[row] = Fate.LOCALISATION;
    else fates[row] = reason[row] < 0 ? Fate.LOW_SCORE : Fate.MISSED; // its finder is not held
  }
  return fates;
}

/** Ignore the other objects and their hits, and the false alarms that `mask` covers. */
function narrow({ outcome, finder, weight }, objects, mask) {
  if (mask) {
    // IGNORED has every bit of an outcome, so four detections are masked at a time.
    const words = new Int32Array(outcome.buffer, 0, mask.length);
    for (let at = 0; at < words.length; at++) words[at] |= mask[at];
  }
  const { HIT, IGNORED } = Outcome;
  for (let row = 0; row < objects.length; row++) {
    if (finder[row] >= 0) outcome[finder[row]] = objects[row] ? HIT : IGNORED;
    if (objects[row]) continue;
    finder[row] = -1;
    weight[row] = 0;
  }
}

function maskOf(length, isMember) {
  const mask = paddedBytes(length);
  for (let row = 0; row < length; row++) mask[row] = isMember(row) ? 0 : Outcome.IGNORED;
  return new Int32Array(mask.buffer);
}

function paddedBytes(length) {
  return new Int8Array(new ArrayBuffer(4 * Math.ceil(length / 4)), 0, length);
}

/** Rows are widened, since a patch may hold larger values than the layer did. */
function withOwnMatches(layer) {
  const outcome = paddedBytes(layer.outcome.length);
  outcome.set(layer.outcome);
  return { ...layer, outcome, finder: new Int32Array(layer.finder) };
}

function applyPatch(layer, patch) {
  for (const [column, { steps, values }] of Object.entries(patch)) {
    const target = layer[column];
    for (let at = 0, row = 0; at < steps.length; at++) {
      row += steps[at];
      target[row] = values[at];
    }
  }
  return layer;
}
