// The selection, and its address. Classes, groups and images are indices here, and names there.

import { html } from "deteval/dom.js";
import { letter } from "deteval/format.js";
import { kindsOf } from "deteval/kinds.js";

export const NONE = -1;
/** The parts of a selection when no image is open. */
export const CLOSED = { image: NONE, focus: "", item: NONE };

export function defaultSelection(data) {
  return {
    model: data.models.length - 1,
    classes: [],
    size: NONE,
    slice: NONE,
    iou: data.firstIou,
    score: data.score,
    kind: data.models.length > 1 ? "broke" : "errors",
    cell: null, // a true and a detected class, of which NONE stands for no match
    layout: "crops",
    name: "", // a part of the names in the list of all images
    shown: 0, // the number of cards, once more were asked for
    image: NONE, // the one that is open
    focus: "", // the mark that is chosen on it: see `markKey`
    item: NONE, // the place in the list from which it was opened
  };
}

/** The selection that an address names, and the parts of the address that fit nothing here. */
export function parse(data, address) {
  const given = new URLSearchParams(address.replace(/^#/, ""));
  const selection = defaultSelection(data);
  const unknown = [];
  const find = (key, text, names) => {
    const at = names.indexOf(text);
    if (at < 0) unknown.push(`${key} ${text}`);
    return at;
  };
  const read = (key, names, value = (at) => at) => {
    const at = given.has(key) ? find(key, given.get(key), names) : NONE;
    if (at >= 0) selection[key] = value(at);
  };
  const groupNames = (isSize) => data.groups.map((each) => each.isSize === isSize && each.name);
  const kinds = Object.keys(kindsOf(data));
  read("model", ["A", "B"].slice(0, data.models.length));
  read("slice", groupNames(false));
  read("size", groupNames(true));
  read("iou", data.ious.map(String));
  read("kind", kinds, (at) => kinds[at]);
  read("layout", ["crops", "images"], () => given.get("layout"));
  read("image", data.images);
  selection.focus = given.get("focus") ?? "";
  selection.name = given.get("name") ?? "";
  const count = (key) => Math.max(Number.parseInt(given.get(key), 10) || 0, 0);
  selection.shown = count("shown");
  selection.item = count("item") - 1;
  const classes = given.getAll("class").map((text) => find("class", text, data.classes));
  selection.classes = [...new Set(classes)].filter((at) => at >= 0);
  if (given.has("score")) {
    const score = parseScore(given.get("score"));
    if (Number.isFinite(score)) selection.score = score;
    else unknown.push(`score ${given.get("score")}`);
  }
  if (given.has("truth") || given.has("detected")) {
    const side = (key) => (given.has(key) ? find(key, given.get(key), data.classes) : NONE);
    selection.cell = [side("truth"), side("detected")];
  }
  // Each group of objects is matched on its own, so two of them cannot be combined.
  if (selection.size >= 0 && data.groups[selection.slice]?.of === "objects") selection.size = NONE;
  return { selection, unknown };
}

export function parseScore(text) {
  return text.trim() ? Number(text.replace(",", ".")) : Number.NaN;
}

export function addressOf(data, selection) {
  const usual = defaultSelection(data);
  const given = new URLSearchParams();
  const write = (key, text) => selection[key] !== usual[key] && given.append(key, text);
  write("model", letter(selection.model));
  for (const label of selection.classes) given.append("class", data.classes[label]);
  write("slice", data.groups[selection.slice]?.name);
  write("size", data.groups[selection.size]?.name);
  write("iou", data.ious[selection.iou]);
  for (const key of ["score", "kind", "layout", "name", "shown"]) write(key, selection[key]);
  ["truth", "detected"].forEach((key, side) => {
    if (selection.cell?.[side] >= 0) given.append(key, data.classes[selection.cell[side]]);
  });
  write("image", data.images[selection.image]);
  write("focus", selection.focus);
  write("item", selection.item + 1);
  return `#${given}`;
}

/** The selection with these changes. Another list starts with its first page again. */
export function changed(selection, changes) {
  const isSameList = Object.keys(changes).every((key) => key in CLOSED);
  const result = { ...selection, ...(!isSameList && { ...CLOSED, shown: 0 }) };
  if ("kind" in changes || changes.cell) result.name = "";
  if ("kind" in changes || "classes" in changes) result.cell = null;
  return { ...result, ...changes };
}

/** A link to the selection with these changes. One that names objects scrolls to them. */
export function link(view, changes, attributes, ...children) {
  const selection = changed(view.selection, { ...CLOSED, ...changes });
  const showsObjects = "kind" in changes || Boolean(changes.cell);
  const marks = { href: addressOf(view.data, selection), "data-reveal": showsObjects };
  return html("a", { ...marks, "data-key": JSON.stringify(changes), ...attributes }, children);
}

/** The model that a mark's key names, or NONE. */
export function ownerOf(data, key) {
  return data.models.findIndex((_, at) => key.startsWith(`${letter(at)}-`));
}

export function markKey(model, side, row) {
  return `${letter(model)}-${side.slice(0, -1)}-${row}`;
}
