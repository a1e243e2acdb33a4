// Tie a mark to the very evidence that put it in the chosen list, and say why it is there.

import { chosenKind, Fate, kindOfSuspect, kindsOf, Outcome, Suspicion } from "deteval/kinds.js";

/** Give a `finding` and a new `partner` to such marks. Both sides are maps by row. */
export function addEvidence(view, model, objects, detections) {
  const isMarked = view.selection.kind === "marked" && !view.selection.cell;
  const { suspects, isOfAdvice } = isMarked ? kindsOf(view.data).labels : chosenKind(view);
  addTaken(view, objects, detections);
  addIgnoredBehind(objects, detections);
  if (view.selection.cell) addMixUps(view, model, objects, detections);
  if (suspects) addSuspects(view.data.suspects, suspects, model, objects, detections);
  if (isOfAdvice) addDoubts(view.data.models[model].doubts, objects, detections);
}

/** The ignored label that a detection lies on, which is why the detection is ignored. */
export function ignoredUnder(view, detection, objects) {
  const pair = pairsOf(detection).find(([row, overlap]) => {
    const object = objects.get(row);
    return object?.tone === "ignored" && object.label === detection.label && overlap >= view.iou;
  });
  return pair && { partner: objects.get(pair[0]), overlap: pair[1] };
}

/** The overlap of a detection with an object, if the scene holds it. */
export function overlapOf(detection, object) {
  return pairsOf(detection).find(([row]) => row === object.row)?.[1];
}

/** A miss under a detection that fits it, but that counts for another label. */
function addTaken(view, objects, detections) {
  for (const detection of detections.values()) {
    if (detection.outcome !== Outcome.HIT) continue;
    for (const [row, overlap] of pairsOf(detection)) {
      const object = objects.get(row);
      if (object?.fate !== Fate.MISSED || object.finding) continue;
      if (object.label === detection.label && overlap >= view.iou)
        attach(object, detection, "Miss: undetected", "another label took that detection");
    }
  }
}

/** The types of error pass over ignored labels, so a false alarm on one counts as background. */
function addIgnoredBehind(objects, detections) {
  const ignored = [...objects.values()].filter(({ shape }) => shape.reason);
  for (const detection of detections.values()) {
    if (detection.tone !== "alarm" || detection.outcome !== Outcome.BACKGROUND) continue;
    detection.behind = ignored.find(({ shape }) => holdsCentre(shape.box, detection.shape.box));
  }
}

/** The objects of a cell in which one class is taken for another: see `visitConfusion`. */
function addMixUps(view, model, objects, detections) {
  const [truth, detected] = view.selection.cell;
  const { mistaken } = view.state(model).layer;
  for (const object of objects.values()) {
    const detection = detections.get(mistaken[object.row]);
    if (object.tone !== "miss" || object.label !== truth) continue;
    if (detection?.tone === "alarm" && detection.label === detected)
      attach(object, detection, `Miss: taken for ${detection.className}`);
  }
}

function addSuspects(suspects, codes, model, objects, detections) {
  suspects.kind.forEach((code, at) => {
    if (suspects.model[at] !== model || !codes.includes(code)) return;
    const mark = (code === Suspicion.MISSING ? detections : objects).get(suspects.row[at]);
    const evidence = code === Suspicion.REPEATED ? objects : detections;
    if (mark) suspect(mark, evidence.get(suspects.evidence[at]), code);
  });
}

function addDoubts(doubts, objects, detections) {
  doubts.row.forEach((row, at) => {
    const code = doubts.object[at] < 0 ? Suspicion.MISSING : Suspicion.MISLABELLED;
    if (detections.has(row)) suspect(detections.get(row), objects.get(doubts.object[at]), code);
  });
}

function suspect(mark, evidence, code) {
  const { title, meaning } = kindOfSuspect(code);
  attach(mark, evidence, `Label: ${title.toLowerCase()}?`, meaning);
  mark.finding.suspicion = code;
}

function attach(mark, partner, kind, why) {
  const [detection, object] = mark.side === "objects" ? [partner, mark] : [mark, partner];
  const overlap = partner && overlapOf(detection, object);
  Object.assign(mark, { partner, overlap, finding: { kind, why } });
}

function holdsCentre(outer, box) {
  return [0, 1].every((axis) => {
    const offset = box[axis] + box[axis + 2] / 2 - outer[axis];
    return offset >= 0 && offset <= outer[axis + 2];
  });
}

function pairsOf({ shape }) {
  return [shape.same, shape.other, ...(shape.more ?? [])].filter(Boolean);
}
