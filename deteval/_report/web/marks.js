// The marks of one model on one image: what each is, what it is tied to, and that in words.

import { addEvidence, ignoredUnder, overlapOf } from "deteval/evidence.js";
import { counted, scoreText } from "deteval/format.js";
import { Fate, kindOfFate, kindOfOutcome, Outcome } from "deteval/kinds.js";
import { markKey } from "deteval/selection.js";

/** Each mark has a `tone`, and a `partner` on the other side with their `overlap`, if it has one. */
export function marksOf(view, scene, index) {
  const { model, layer, fates, kept } = view.state(index);
  const shapes = scene.models[index];
  const marksOn = (side, more) =>
    new Map(
      Object.entries(shapes[side]).map(([key, shape]) => {
        const row = Number(key);
        const label = model[side].label[row];
        const mark = { key: markKey(index, side, row), model: index, side, row, shape, label };
        return [row, { ...mark, className: view.data.classes[label], ...more(row) }];
      }),
    );
  const objects = marksOn("objects", (row) => ({ fate: fates[row], tone: toneOfFate(fates[row]) }));
  const detections = marksOn("detections", (row) => ({
    outcome: layer.outcome[row],
    score: model.detections.score[row],
    isKept: row < kept,
    tone: row < kept ? toneOfOutcome(layer.outcome[row]) : "below",
  }));
  for (const object of objects.values()) {
    const finder = detections.get(layer.finder[object.row]);
    if (!finder) continue;
    const overlap = overlapOf(finder, object);
    Object.assign(object, { partner: finder, overlap });
    Object.assign(finder, { partner: object, overlap });
  }
  for (const detection of detections.values()) tie(detection, objects); // from the highest score
  for (const detection of detections.values()) {
    if (detection.outcome !== Outcome.IGNORED) continue;
    const unnarrowed = model.layers?.[view.selection.iou] ?? model.firstLayer;
    detection.isOutside = unnarrowed.outcome[detection.row] !== Outcome.IGNORED;
    Object.assign(detection, ignoredUnder(view, detection, objects));
  }
  addEvidence(view, index, objects, detections);
  return [...objects.values(), ...detections.values()];
}

/** Tie a false alarm to the object that it aims at, and a miss to its best attempt. */
function tie(detection, objects) {
  const { outcome, shape } = detection;
  const onOwnClass = outcome === Outcome.LOCALISATION || outcome === Outcome.DUPLICATE;
  const aim = onOwnClass ? shape.same : shape.other;
  if (outcome < Outcome.BACKGROUND && aim) {
    Object.assign(detection, { partner: objects.get(aim[0]), overlap: aim[1] });
  }
  const attempts = [
    [shape.same, [Fate.LOCALISATION, Fate.MISSED]],
    [outcome === Outcome.CLASSIFICATION && shape.other, [Fate.CLASSIFICATION]],
  ];
  for (const [pair, fates] of outcome === Outcome.HIT ? [] : attempts) {
    const object = pair && objects.get(pair[0]);
    if (object && fates.includes(object.fate) && !object.partner) {
      Object.assign(object, { partner: detection, overlap: pair[1] });
    }
  }
}

/** The few words that are written on the picture. */
export function captionOf(view, mark) {
  if (mark.caption) return mark.caption;
  const named = mark.shape.track ? `${mark.className} #${mark.shape.track}` : mark.className;
  if (mark.side === "objects") return `${named}${mark.tone === "ignored" ? " (ignored)" : ""}`;
  if (!view.data.models[mark.model].hasScores) return named;
  return `${named} ${scoreText(mark.score, view.selection.score)}`;
}

/** A mark's kind, and why it is of that kind. */
export function explain(view, mark) {
  const { overlapName } = view.data;
  const { partner, overlap } = mark;
  const measured = overlap !== undefined && `${overlapName} ${overlap.toFixed(3)}`;
  const needed = overlap < view.iou ? `, needs ${view.iou}` : "";
  const reached = measured && [measured + needed, ...faultsOfPose(mark)].join("; ");
  const explanation = (kind, ...facts) => ({ kind, detail: facts.filter(Boolean).join("; ") });
  if (mark.finding) {
    const shown =
      partner &&
      (partner.side === "objects"
        ? `label: ${partner.className}`
        : `detection: ${captionOf(view, partner)}`);
    return explanation(mark.finding.kind, mark.finding.why, shown, measured, ...faultsOfPose(mark));
  }
  if (mark.side === "objects") {
    const by = partner && `detected as ${captionOf(view, partner)}`;
    if (mark.fate === Fate.IGNORED)
      return explanation("Ignored", whyIgnored(mark), "it need not be found");
    if (mark.fate === Fate.FOUND) return explanation("Found", by, reached);
    const kind = kindOfFate(mark.fate);
    const why = mark.fate === Fate.LOW_SCORE && `needs a score of ${view.selection.score}`;
    const title = `Miss: ${kind.title.toLowerCase()}`;
    const alone = mark.fate === Fate.MISSED ? "no detection covers it" : kind.meaning;
    return explanation(title, by || alone, reached, why);
  }
  const on = partner && `on a label of ${partner.className}`;
  if (mark.outcome === Outcome.IGNORED)
    return explanation("Ignored", whyIgnored(mark), "neither a hit nor a false alarm");
  if (!mark.isKept) return explanation("Below the threshold", on, reached);
  if (mark.outcome === Outcome.HIT) return explanation("Hit", reached);
  const kind = kindOfOutcome(mark.outcome);
  const where = partner?.label === mark.label || !partner ? kind.meaning : on;
  const extent = mark.behind?.label === mark.label ? "partly " : ""; // or it would be ignored too
  const behind = mark.behind && `${extent}on an ignored label of ${mark.behind.className}`;
  return explanation(`False alarm: ${kind.title.toLowerCase()}`, behind || where, reached);
}

/** Python gives the protocol's reasons. Any other mark is ignored by the selection. */
function whyIgnored({ side, shape, partner, isOutside }) {
  const outside = "it is not of the chosen size or slice";
  if (side === "objects") return shape.reason ?? outside;
  if (partner) return `it lies on an ignored label (${whyIgnored(partner)})`;
  return isOutside ? outside : (shape.reason ?? "it lies on an ignored label or region");
}

/** A pose is compared only with the nearest label of its class. */
function faultsOfPose(mark) {
  const [detection, object] = mark.side === "objects" ? [mark.partner, mark] : [mark, mark.partner];
  const { off, isSwapped, same } = detection?.shape ?? {};
  if (!off?.length || same[0] !== object?.row) return [];
  const joints = `${counted(off.length, "joint")} off`;
  return isSwapped ? ["left and right are swapped", joints] : [joints];
}

function toneOfFate(fate) {
  if (fate === Fate.IGNORED) return "ignored";
  return fate === Fate.FOUND ? "found" : "miss";
}

function toneOfOutcome(outcome) {
  if (outcome === Outcome.IGNORED) return "ignored";
  return outcome === Outcome.HIT ? "hit" : "alarm";
}
