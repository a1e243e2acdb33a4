// The confusion matrix. Of many classes, it names those that matter most and pools the rest.

import { sum, visitConfusion } from "deteval/counts.js";
import { byId, fill, html, name } from "deteval/dom.js";
import { amount } from "deteval/format.js";
import { link } from "deteval/selection.js";

const NAMED = 14;
const [NO_MATCH, OTHERS] = [-1, -2];

export function showConfusion(view) {
  const { data, selection } = view;
  const cells = cellsOf(view);
  const isMixUp = ([truth, detected]) => truth !== detected && truth >= 0 && detected >= 0;
  const byPriority = [...cells.filter(isMixUp), ...cells].flatMap((cell) => cell.slice(0, 2));
  const present = [...new Set([...selection.classes, ...byPriority])].filter((label) => label >= 0);
  const named = present.slice(0, NAMED).sort((one, other) => one - other);
  const axis = [...named, ...(present.length > NAMED ? [OTHERS] : []), NO_MATCH];
  const place = (label) => axis.indexOf(axis.includes(label) ? label : OTHERS);
  const counts = axis.map(() => axis.map(() => 0));
  for (const [truth, detected, count] of cells) counts[place(truth)][place(detected)] += count;
  const others = `${amount(present.length - NAMED)} more`;
  const title = (label) => data.classes[label] ?? (label === OTHERS ? others : "no match");
  const heads = axis.map((label) => html("th", { scope: "col" }, html("span", {}, title(label))));
  const rows = axis.map((truth, row) => {
    const total = sum(counts[row]);
    const entries = axis.map((detected, column) =>
      entry(view, [truth, detected], counts[row][column], total),
    );
    const isChosen = selection.classes.includes(truth);
    return html(
      "tr",
      { class: isChosen && "chosen" },
      html("th", { scope: "row" }, name(title(truth))),
      entries,
    );
  });
  const head = html("thead", {}, html("tr", {}, html("td", {}), heads));
  fill(byId("matrix"), html("table", { class: "matrix" }, head, html("tbody", {}, rows)));
  fill(byId("matrix-scope"), name(view.describe()));
}

/** True class, detected class and count of the cells that involve a chosen class, largest first. */
function cellsOf(view) {
  const width = view.data.classes.length + 1;
  const [counts, unmatched] = [new Map(), new Int32Array(width)];
  const { isChosen } = view;
  visitConfusion(view.state(), (truth, detected) => {
    if (truth < 0) unmatched[detected] += isChosen[detected];
    else if (isChosen[truth] || (detected >= 0 && isChosen[detected])) {
      const key = truth * width + detected + 1;
      counts.set(key, (counts.get(key) ?? 0) + 1);
    }
  });
  const cells = [...counts].map(([key, count]) => [
    Math.floor(key / width),
    (key % width) - 1,
    count,
  ]);
  unmatched.forEach((count, label) => {
    if (count) cells.push([NO_MATCH, label, count]);
  });
  return cells.sort((one, other) => other[2] - one[2]);
}

function entry(view, cell, count, total) {
  if (!count) return html("td", {});
  if (cell.includes(OTHERS)) return html("td", { class: "mixed" }, amount(count));
  const isCurrent = String(cell) === String(view.selection.cell);
  const style = `--share:${Math.round(8 + (62 * count) / total)}%`;
  const anchor = link(view, { cell }, { "aria-current": String(isCurrent) }, amount(count));
  return html("td", { class: cell[0] === cell[1] ? "right" : "wrong", style }, anchor);
}
