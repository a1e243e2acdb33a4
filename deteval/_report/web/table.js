// A table that sorts by any column, and lists its rows a page at a time.

import { fill, html } from "deteval/dom.js";
import { amount } from "deteval/format.js";

const PAGE = 30;
const PRINTED = 2000;
const collator = new Intl.Collator(undefined, { numeric: true });

/**
 * A column has a `title`, a `value(row)` to sort by, and a `cell(row, value)`. The first one names
 * the row. `state` is the caller's, so that the order outlasts a change of selection.
 */
export function showTable(parent, columns, rows, state) {
  const again = (changes) => showTable(parent, columns, rows, Object.assign(state, changes));
  const length = state.isPrinting ? PRINTED : (state.length ?? PAGE);
  const sorter = columns.find(({ id }) => id === state.by);
  const shown = (sorter ? sorted(rows, sorter.value, state.isAscending) : rows).slice(0, length);
  const heads = columns.map(({ id, title }, at) => {
    const isAscending = id === state.by ? !state.isAscending : at === 0;
    const order = id === state.by && (state.isAscending ? "ascending" : "descending");
    // Chromium repeats no heading that has a button on the next sheet.
    const button = html(
      "button",
      { type: "button", "data-key": id, onclick: () => again({ by: id, isAscending }) },
      title,
    );
    return html("th", { scope: "col", "aria-sort": order }, state.isPrinting ? title : button);
  });
  const body = shown.map((row) => {
    const cells = columns.map(({ id, value, cell }, at) =>
      html(at ? "td" : "th", { scope: !at && "row", "data-column": id }, cell(row, value(row))),
    );
    return html("tr", {}, cells);
  });
  const table = html(
    "table",
    {},
    html("thead", {}, html("tr", {}, heads)),
    html("tbody", {}, body),
  );
  const more = html(
    "button",
    { type: "button", "data-key": "more", onclick: () => again({ length: length * 4 }) },
    "Show more",
  );
  const rest =
    rows.length > length &&
    html("p", { class: "note" }, `${amount(length)} of ${amount(rows.length)} rows shown. `, more);
  fill(parent, html("div", { class: "scroll" }, table), rest);
  parent.redraw = again;
}

export function bar(share) {
  return html(
    "span",
    { class: "bar" },
    share > 0 && html("i", { style: `width:${(100 * share).toFixed(1)}%` }),
  );
}

/** Undefined values come last in either direction. */
function sorted(rows, sortValue, isAscending) {
  const sign = isAscending ? 1 : -1;
  return rows
    .map((row) => [sortValue(row), row])
    .sort(([one], [other]) => {
      if (typeof one === "string") return sign * collator.compare(one, other);
      return Number.isNaN(one) - Number.isNaN(other) || sign * (one - other) || 0;
    })
    .map(([, row]) => row);
}
