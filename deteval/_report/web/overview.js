// The headline figures of the selection, and its counts by kind.

import { sum } from "deteval/counts.js";
import { byId, fill, html } from "deteval/dom.js";
import { amount, counted, fraction, letter } from "deteval/format.js";
import { kindsOf } from "deteval/kinds.js";
import { ofSuspects } from "deteval/listing.js";
import { link } from "deteval/selection.js";

/** mmAP takes a curve at every threshold, so a new one waits until `showMmap` has it. */
export function showFigures(view) {
  const { precision, recall } = view.totals();
  const mmap = view.hasLayers && view.knowsClassAp ? view.mean(view.classAp()) : null;
  const figures = { precision, recall, map: view.mean(view.apAt()), mmap };
  for (const [id, value] of Object.entries(figures)) {
    byId(id).dataset.value = value;
    fill(byId(id), value === null ? "…" : fraction(value));
  }
  fill(byId("map-iou"), String(view.iou));
  const { pastLimitCount } = view.data.models[view.selection.model];
  fill(
    byId("figures-scope"),
    pastLimitCount > 0 &&
      `From here on, the counts leave out ${counted(pastLimitCount, "detection")} past the ` +
        "protocol’s limit. The summary above, and its threshold, count all.",
  );
}

export function showMmap(view) {
  view.classAp();
  showFigures(view);
}

export function showKinds(view) {
  const totals = view.totals();
  const kinds = kindsOf(view.data);
  const countOf = ({ changes = [], suspects = [], outcomes = [], fates = [] }) =>
    sum([
      ...changes.map((change) => view.changes()[change].length),
      ...ofSuspects(view, suspects).map(({ rows }) => rows.length),
      ...outcomes.map((code) => totals.outcomes[code]),
      ...fates.map((code) => totals.fates[code]),
    ]);
  const hasLimit = view.data.models.some((model) => model.pastLimitCount > 0);
  const rows = Object.entries(kinds).map(([key, kind]) => {
    if (kind.isOfAdvice || kind.isUnlisted || (key === "past-limit" && !hasLimit)) return null;
    const count = countOf(kind);
    const isCurrent = key === view.selection.kind && !view.selection.cell;
    const classes = [kind.parent ? "part" : "whole", !count && "none"].filter(Boolean).join(" ");
    const swatch = kind.tone && html("i", { class: `swatch ${kind.tone}` });
    const title = html(
      "span",
      {},
      swatch,
      kind.listedAs ?? kind.title,
      kind.meaning && html("small", {}, kind.meaning),
    );
    const attributes = { class: classes, "data-kind": key, "aria-current": String(isCurrent) };
    const heading =
      key === "errors" &&
      view.data.models.length > 1 &&
      html("li", { class: "kicker" }, `Model ${letter(view.selection.model)}`);
    return [
      heading,
      html("li", {}, link(view, { kind: key }, attributes, title, html("b", {}, amount(count)))),
    ];
  });
  fill(byId("kinds"), rows);
}
