// The tables of classes and of groups. Each count links to its objects.

import { Tally } from "deteval/counts.js";
import { byId, fill, name } from "deteval/dom.js";
import { amount, fraction } from "deteval/format.js";
import { Fate, Outcome } from "deteval/kinds.js";
import { outcomesOf } from "deteval/outcomes.js";
import { link, NONE } from "deteval/selection.js";
import { bar, showTable } from "deteval/table.js";
import { stateOf } from "deteval/view.js";

const [classOrder, groupOrder] = [{ by: "objects" }, {}];

export function showClasses(view) {
  const { data } = view;
  const [tally, overall, ap, curves] = [view.byClass(), view.classAp(), view.apAt(), view.curves()];
  const isPresent = (label) =>
    view.selection.classes.length || curves.objects[label] || curves.alarms[label];
  const rows = view.classes
    .filter(isPresent)
    .map((label) => ({ label, narrows: { classes: [label] }, ...tally.of([label]) }));
  const columns = [
    {
      id: "name",
      title: "Class",
      value: ({ label }) => data.classes[label],
      cell: (row, text) => link(view, row.narrows, {}, name(text)),
    },
    {
      id: "ap",
      title: "AP",
      value: ({ label }) => overall[label],
      cell: (_, value) => [bar(value), fraction(value)],
    },
    data.ious.length > 1 && {
      id: "apAt",
      title: `AP@${view.iou}`,
      value: ({ label }) => ap[label],
      cell: (_, value) => fraction(value),
    },
    ...countColumns(view),
    ...(data.models.length > 1 ? changeColumns(view) : []),
  ];
  showTable(byId("class-table"), columns.filter(Boolean), rows, classOrder);
  fill(byId("class-scope"), name(view.describe()));
}

/** A row is what choosing its group would show, so it follows the rest of the selection. */
export function showGroups(view) {
  const { data, selection } = view;
  byId("groups").hidden = !data.groups.length;
  if (!view.hasLayers) return;
  const model = data.models[selection.model];
  const totalsOf = (groups) => {
    const state = stateOf(model, outcomesOf(model, selection.iou, groups), selection.score);
    return new Tally(state, "label", data.classes.length).of(view.classes);
  };
  const ofImages = data.groups[selection.slice]?.of === "images" ? selection.slice : NONE;
  let byImage = null;
  const rows = data.groups.map((group, at) => {
    if (group.isSize) {
      return {
        group,
        narrows: { size: at, slice: ofImages },
        ...totalsOf([at, ofImages].filter((each) => each >= 0)),
      };
    }
    if (group.of === "objects")
      return { group, narrows: { size: NONE, slice: at }, ...totalsOf([at]) };
    byImage ??= tallyByImage(view, model);
    return { group, narrows: { slice: at }, ...byImage.of(model.groups[at].members) };
  });
  const title = ({ group }) => (group.isSize ? `size: ${group.name}` : group.name);
  const names = {
    id: "name",
    title: "Group",
    value: title,
    cell: (row, text) => link(view, row.narrows, {}, name(text)),
  };
  showTable(byId("group-table"), [names, ...countColumns(view)], rows, groupOrder);
  fill(byId("group-scope"), name(view.describe()));
}

function tallyByImage(view, model) {
  const { iou, size, score } = view.selection;
  const layer = outcomesOf(model, iou, size >= 0 ? [size] : []);
  const state = stateOf(model, { ...layer, outcome: layer.outcome.slice() }, score);
  for (let row = 0; row < state.kept; row++) {
    if (!view.isChosen[model.detections.label[row]]) state.layer.outcome[row] = Outcome.IGNORED;
  }
  model.objects.label.forEach((label, row) => {
    if (!view.isChosen[label]) state.fates[row] = Fate.IGNORED;
  });
  return new Tally(state, "image", view.data.images.length);
}

function countColumn(view, kind, title, value = (row) => row[kind]) {
  const cell = (row, count) =>
    count ? link(view, { ...row.narrows, kind }, {}, amount(count)) : "0";
  return { id: kind, title, value, cell };
}

function countColumns(view) {
  const rate = (id, title) => ({
    id,
    title,
    value: (row) => row[id],
    cell: (_, value) => fraction(value),
  });
  return [
    countColumn(view, "objects", "Objects"),
    rate("precision", "Precision"),
    rate("recall", "Recall"),
    rate("f1", "F1"),
    countColumn(view, "hits", "Hits"),
    countColumn(view, "alarms", "False alarms"),
    countColumn(view, "misses", "Misses"),
  ];
}

function changeColumns(view) {
  const { objects, detections } = view.data.models[1];
  const columns = [
    ["lost", "Newly lost", "lost", objects],
    ["found", "Newly found", "found", objects],
    ["new-alarms", "New false alarms", "newAlarms", detections],
  ];
  return columns.map(([kind, title, change, { label }]) => {
    const counts = new Int32Array(view.data.classes.length);
    for (const row of view.changes()[change]) counts[label[row]]++;
    return countColumn(view, kind, title, (row) => counts[row.label]);
  });
}
