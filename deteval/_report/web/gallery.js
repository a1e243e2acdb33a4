// The pictures of what is selected, and how many of them are shown.

import { card } from "deteval/cards.js";
import { byId, fill, html, name } from "deteval/dom.js";
import { amount, counted } from "deteval/format.js";
import { chosenKind, kindsOf } from "deteval/kinds.js";
import { firstImages, firstItems, firstNamedImages, listsOf } from "deteval/listing.js";
import { link, markKey, NONE } from "deteval/selection.js";

const SEARCHED = 5000; // the items among which an image is sought, if its place is not known

/** Up to `length` items. Each has the `image`, `focus` and `item` of the selection that opens it. */
export function galleryItems(view, length) {
  const first = { crops: firstItems, images: firstImages, named: firstNamedImages };
  const listed = first[layoutOf(view)](view, length);
  listed.items.forEach((each, item) => {
    Object.assign(each, { item, focus: each.side ? markKey(each.model, each.side, each.row) : "" });
  });
  return listed;
}

/** The place `at` of the opened image in the list, or NONE, and the items up to the next one. */
export function placeInList(view) {
  const { image, focus, item } = view.selection;
  const near = galleryItems(view, item + 2);
  if (near.items[item]?.image === image) return { ...near, at: item };
  const far = galleryItems(view, SEARCHED);
  const exact = focus ? far.items.findIndex((each) => each.focus === focus) : NONE;
  return { ...far, at: exact < 0 ? far.items.findIndex((each) => each.image === image) : exact };
}

export function cardCount({ data, selection }) {
  return Math.max(selection.shown, data.pageLength);
}

export function focusCard(item, options) {
  byId("cards").children[item]?.querySelector(".card").focus(options);
}

/** The promise settles when every card is drawn. `select(changes, replaces)` asks for more. */
export function showGallery(view, select) {
  const layout = layoutOf(view);
  const length = cardCount(view);
  const { items, drawable, total } = galleryItems(view, length);
  const grid = byId("cards");
  const classes = `cards ${layout}${listsOf(view).isChange ? " pairs" : ""}`;
  if (grid.className !== classes) grid.className = classes;
  const width = Number.parseFloat(getComputedStyle(grid).gridTemplateColumns) || 240;
  const cards = items.map((item) => card(view, item, width));
  fill(
    grid,
    cards.map(({ element }) => element),
  );
  showHeading(view);
  showNote(view, items.length, drawable, total);
  const step = Math.max(length, 2 * view.data.pageLength);
  const onclick = ({ detail }) => {
    select({ shown: length + step }, true);
    focusCard(items.length, { preventScroll: detail > 0 }); // a key has no `detail`
  };
  const more = Math.min(step, drawable - items.length);
  fill(
    byId("more"),
    more > 0 && html("button", { type: "button", onclick }, `Show ${amount(more)} more`),
  );
  return Promise.all(cards.map(({ ready }) => ready));
}

function layoutOf({ selection: { kind, cell, layout } }) {
  return kind === "images" && !cell ? "named" : layout;
}

function showHeading(view) {
  const layout = layoutOf(view);
  fill(byId("gallery-title"), titleOf(view));
  const option = (value, text) =>
    link(view, { layout: value }, { "aria-current": String(layout === value) }, text);
  fill(
    byId("layouts"),
    layout !== "named" && [option("crops", "Crops"), option("images", "Whole images")],
  );
  const listsAll = layout === "named" && !view.selection.name && !view.selection.classes.length;
  fill(
    byId("all-images"),
    !listsAll && link(view, { kind: "images", classes: [] }, {}, "All images"),
  );
}

function showNote(view, length, drawable, total) {
  const layout = layoutOf(view);
  const { suspects, isOfAdvice, isUnlisted } = chosenKind(view);
  const whole = layout === "crops" ? amount(total) : counted(total, "image");
  const order = isUnlisted ? "" : `, ${orderOf(view)}`;
  const shown = total ? `${amount(length)} of ${whole} shown${order}.` : "There are none.";
  const absent = total - drawable;
  const ignored = [
    (listsOf(view).isChange || suspects) && "model",
    view.selection.cell && "classes",
  ];
  if (suspects || isOfAdvice) ignored.push("slice", "size", "iou", "score");
  fill(
    byId("gallery-note"),
    html("span", { id: "shown" }, shown),
    absent > 0 &&
      ` This file does not hold the shapes of ${amount(absent)}; deteval view shows all.`,
    (suspects || isOfAdvice || isUnlisted) && " No size, slice or threshold changes this list.",
    html("span", { class: "scope" }, name(view.describe(...ignored))),
  );
}

export function titleOf({ data, selection: { kind, cell, name, classes } }) {
  if (cell) {
    const [truth, detected] = cell.map((label) => data.classes[label]);
    if (cell[0] < 0) return `${detected} detections that match no label`;
    return cell[1] < 0
      ? `${truth} labels that match no detection`
      : `${truth}, detected as ${detected}`;
  }
  if (kind === "images" && name) return `Images named like “${name}”`;
  if (kind === "images" && classes.length) return "Images with a label of the chosen classes";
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
