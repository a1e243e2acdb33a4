// The headline figures of the selection, and its counts by kind.

import { sum } from "deteval/counts.js";
import { byId, fill, html, name } from "deteval/dom.js";
import { amount, counted, fraction, letter } from "deteval/format.js";
import { kindsOf } from "deteval/kinds.js";
import { ofSuspects } from "deteval/listing.js";
import { link } from "deteval/selection.js";

export function showFigures(view) {
  const { data, selection } = view;
  const totals = view.totals();
  const figure = (id, title, value, note) =>
    html(
      "div",
      {},
      html("dt", {}, title),
      html("dd", { id, "data-value": value }, value === null ? "…" : fraction(value)),
      html("dd", { class: "note" }, note),
    );
  const [mmap, map] = [
    view.hasLayers ? view.mean(view.classAp()) : null,
    view.mean(view.scored().ap),
  ];
  const hits = link(view, { kind: "hits" }, {}, amount(totals.hits));
  fill(
    byId("figures"),
    figure(
      "mmap",
      "mmAP",
      mmap,
      `${counted(data.ious.length, `${data.overlapName} threshold`)}, any score`,
    ),
    figure("map", `mAP@${view.iou}`, map, "any score"),
    figure("precision", "Precision", totals.precision, [
      hits,
      " of ",
      counted(totals.hits + totals.alarms, "detection"),
    ]),
    figure("recall", "Recall", totals.recall, [
      hits.cloneNode(true),
      " of ",
      counted(totals.objects, "object"),
    ]),
  );
  const { score, pastLimitCount } = data.models[selection.model];
  const whose = data.models.length > 1 ? ` for ${letter(selection.model)}` : "";
  const offer = score !== selection.score && [
    `The working threshold${whose} is `,
    link(view, { score }, {}, String(score)),
    ".",
  ];
  const limit =
    pastLimitCount > 0 &&
    ` These figures leave out ${counted(pastLimitCount, "detection")} past the protocol’s limit. ` +
      "The threshold, and the precision and recall of the advice, count all.";
  const scope = html("span", { class: "scope" }, name(view.describe()));
  fill(byId("figures-scope"), scope, offer, limit);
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
