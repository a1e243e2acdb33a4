// The pictures of what is selected, and how many of them are shown.

import { card } from "deteval/cards.js";
import { byId, fill, html, name } from "deteval/dom.js";
import { amount, counted } from "deteval/format.js";
import { chosenKind, kindsOf } from "deteval/kinds.js";
import { firstImages, firstItems, listsOf } from "deteval/listing.js";
import { link } from "deteval/selection.js";

export function galleryItems(view, length) {
  return (view.selection.layout === "images" ? firstImages : firstItems)(view, length);
}

/** The promise settles when every card is drawn. */
export function showGallery(view, length = view.data.pageLength) {
  const { layout } = view.selection;
  const { isChange } = listsOf(view);
  const { items, drawable, total } = galleryItems(view, length);
  const grid = byId("cards");
  const classes = `cards ${layout}${isChange ? " pairs" : ""}`;
  if (grid.className !== classes) grid.className = classes;
  const width = Number.parseFloat(getComputedStyle(grid).gridTemplateColumns) || 240;
  const cards = items.map((item) => card(view, item, width));
  fill(
    grid,
    cards.map(({ element }) => element),
  );
  fill(byId("gallery-title"), titleOf(view));
  const option = (value, text) =>
    link(view, { layout: value }, { "aria-current": String(layout === value) }, text);
  fill(byId("layouts"), option("crops", "Crops"), option("images", "Whole images"));
  const whole = layout === "images" ? counted(total, "image") : amount(total);
  const shown = total
    ? `${amount(items.length)} of ${whole} shown, ${orderOf(view)}.`
    : "There are none.";
  const absent = total - drawable;
  const { suspects, isOfAdvice } = chosenKind(view);
  const ignored = [(isChange || suspects) && "model", view.selection.cell && "classes"];
  if (suspects || isOfAdvice) ignored.push("slice", "size", "iou", "score");
  fill(
    byId("gallery-note"),
    html("span", { id: "shown" }, shown),
    absent > 0 &&
      ` This file does not hold the shapes of ${amount(absent)}; deteval view shows all.`,
    (suspects || isOfAdvice) && " No size, slice or threshold changes this list.",
    html("span", { class: "scope" }, name(view.describe(...ignored))),
  );
  const step = Math.max(length, 2 * view.data.pageLength);
  const onclick = () => {
    showGallery(view, length + step);
    grid.children[items.length].focus({ preventScroll: true });
  };
  const more = Math.min(step, drawable - items.length);
  fill(
    byId("more"),
    more > 0 && html("button", { type: "button", onclick }, `Show ${amount(more)} more`),
  );
  return Promise.all(cards.map(({ ready }) => ready));
}

export function titleOf({ data, selection: { kind, cell } }) {
  if (cell) {
    const [truth, detected] = cell.map((label) => data.classes[label]);
    if (cell[0] < 0) return `${detected} detections that match no label`;
    return cell[1] < 0
      ? `${truth} labels that match no detection`
      : `${truth}, detected as ${detected}`;
  }
  const { title, parent } = kindsOf(data)[kind];
  return parent ? `${kindsOf(data)[parent].title}: ${title.toLowerCase()}` : title;
}

function orderOf(view) {
  const sides = new Set(
    listsOf(view)
      .lists.filter(({ rows }) => rows.length)
      .map(({ side }) => side),
  );
  const firsts = [
    sides.has("detections") && "highest scores",
    sides.has("objects") && "largest objects",
  ];
  const order =
    view.selection.layout === "images"
      ? "those with the most"
      : chosenKind(view).suspects
        ? "the likeliest of each kind"
        : firsts.filter(Boolean).join(" and ");
  return `${order} first${view.source.lacksSomePictures ? " among those with a picture" : ""}`;
}
