// The objects and detections that the selection names, in the order in which they matter.

import { sum, visitConfusion } from "deteval/counts.js";
import { kindsOf, Suspicion } from "deteval/kinds.js";
import { matchingNames } from "deteval/names.js";
import { Held } from "deteval/source.js";
import { remember } from "deteval/view.js";

/**
 * Lists of rows, each with its `model` and `side`: detections by descending score, and objects
 * from the largest. `isChange` says that they are differences between the models.
 */
export function listsOf(view) {
  const { model, classes, kind, cell } = view.selection;
  return remember("lists", [view.matching, model, classes, kind, cell], () => {
    const chosen = kindsOf(view.data)[kind];
    if (cell) return { lists: inCell(view, cell), isChange: false };
    if (kind === "marked") return { lists: ofMarked(view), isChange: false };
    if (chosen.suspects) return { lists: ofSuspects(view, chosen.suspects), isChange: false };
    if (chosen.isOfAdvice) return { lists: ofDoubts(view), isChange: false };
    if (!chosen.changes) return { lists: ofKind(view, chosen), isChange: false };
    const lists = chosen.changes.map((change) => ({
      model: change === "goneAlarms" ? 0 : 1,
      side: change.endsWith("Alarms") ? "detections" : "objects",
      rows: view.changes()[change],
    }));
    return { lists, isChange: true };
  });
}

/** Up to `length` items, taken from the lists in turn. Those with a picture come first. */
export function firstItems(view, length) {
  const { lists } = listsOf(view);
  const items = [];
  let drawable = 0;
  for (const level of [Held.PICTURE, Held.SHAPE]) {
    const queues = lists.map(({ model, side, rows }) => {
      const held = view.source.held(model, side);
      if (!held) return level === Held.PICTURE ? rows : [];
      return rows.filter((row) => held[row] === level);
    });
    drawable += sum(queues.map((rows) => rows.length));
    for (let at = 0; items.length < Math.min(length, drawable); at++) {
      lists.forEach(({ model, side }, list) => {
        const row = queues[list][at];
        if (row === undefined || items.length === length) return;
        items.push({ model, side, row, image: view.data.models[model][side].image[row] });
      });
    }
  }
  return { items, drawable, total: sum(lists.map(({ rows }) => rows.length)) };
}

/** Up to `length` images, from the one with the most items. */
export function firstImages(view, length) {
  const counts = new Int32Array(view.data.images.length);
  const models = new Int8Array(counts.length); // each image is drawn with a model that lists it
  for (const { model, side, rows } of listsOf(view).lists) {
    const images = view.data.models[model][side].image;
    for (let at = 0; at < rows.length; at++) {
      counts[images[rows[at]]]++;
      models[images[rows[at]]] = model;
    }
  }
  const all = [...counts.keys()].filter((image) => counts[image]);
  const items = all
    .map((image) => ({
      image,
      model: models[image],
      count: counts[image],
      held: view.source.heldOf(image),
    }))
    .filter(({ held }) => held)
    .sort((one, other) => other.held - one.held || other.count - one.count);
  return { items: items.slice(0, length), drawable: items.length, total: all.length };
}

/** Up to `length` of the images whose names match, and that have a label of any chosen class. */
export function firstNamedImages({ data, selection, isChosen }, length) {
  const { image, label } = data.models[0].objects;
  const hasClass = new Set(
    selection.classes.length ? image.filter((_, row) => isChosen[label[row]]) : data.images.keys(),
  );
  const images = matchingNames(data.images, selection.name).filter((at) => hasClass.has(at));
  const items = images.slice(0, length).map((image) => ({ image }));
  return { items, drawable: images.length, total: images.length };
}

/** A test of whether a row is in the lists. */
export function isListed(view) {
  const listing = listsOf(view);
  listing.flags ??= listing.lists.map(({ model, side, rows }) => {
    const flags = new Uint8Array(view.data.models[model][side].image.length);
    for (let at = 0; at < rows.length; at++) flags[rows[at]] = 1;
    return flags;
  });
  return (model, side, row) =>
    listing.lists.some(
      (each, at) => each.model === model && each.side === side && listing.flags[at][row],
    );
}

/** One list for each kind of label error and each model, from the likeliest. */
export function ofSuspects({ data, isChosen }, codes) {
  const { kind, model: speaker, row } = data.suspects;
  return codes.flatMap((code) =>
    data.models.map((own, model) => {
      const side = code === Suspicion.MISSING ? "detections" : "objects";
      const isWanted = (each, at) =>
        kind[at] === code && speaker[at] === model && isChosen[own[side].label[each]];
      return { model, side, rows: [...row].filter(isWanted) };
    }),
  );
}

/** The list stands until another is chosen, so that a verdict taken back can be given again. */
function ofMarked({ data, isChosen }) {
  const entries = [...data.verdicts.entries.values()];
  return data.models.flatMap((own, model) =>
    ["detections", "objects"].map((side) => {
      const marked = entries.filter((entry) => entry.model === model && entry.side === side);
      const rows = marked.map(({ row }) => row).filter((row) => isChosen[own[side].label[row]]);
      return { model, side, rows };
    }),
  );
}

function ofDoubts(view) {
  const { doubts, detections } = view.state().model;
  const rows = [...doubts.row].filter((row) => view.isChosen[detections.label[row]]);
  return asLists(view, rows, []);
}

function ofKind(view, { outcomes = [], fates = [] }) {
  const state = view.state();
  const { detections, objects } = state.model;
  const { isChosen } = view;
  const [wantedOutcomes, wantedFates] = [outcomes, fates].map((codes) =>
    sum(codes.map((code) => 1 << code)),
  );
  const [alarms, outcome] = [new Int32Array(wantedOutcomes && state.kept), state.layer.outcome];
  let count = 0;
  for (let row = 0; row < alarms.length; row++) {
    if ((wantedOutcomes >> outcome[row]) & 1 && isChosen[detections.label[row]])
      alarms[count++] = row;
  }
  const isWanted = (row) => (wantedFates >> state.fates[row]) & 1 && isChosen[objects.label[row]];
  return asLists(view, alarms.subarray(0, count), objects.largestFirst.filter(isWanted));
}

function inCell(view, cell) {
  const state = view.state();
  const [alarms, isInCell] = [[], new Uint8Array(state.fates.length)];
  visitConfusion(state, (truth, detected, side, row) => {
    if (truth !== cell[0] || detected !== cell[1]) return;
    if (side === "objects") isInCell[row] = 1;
    else alarms.push(row);
  });
  const objects = state.model.objects.largestFirst.filter((row) => isInCell[row]);
  return asLists(view, alarms, objects);
}

function asLists({ selection: { model } }, detections, objects) {
  return [
    { model, side: "detections", rows: detections },
    { model, side: "objects", rows: objects },
  ];
}
