// The keys that step through the list and give verdicts, on the cards and in the opened image.

import { byId } from "deteval/dom.js";
import { focusCard } from "deteval/gallery.js";
import { giveVerdict, undo, VERDICT_KEYS } from "deteval/review.js";
import { parse } from "deteval/selection.js";

const STEPS = { n: 1, p: -1, ArrowRight: 1, ArrowLeft: -1 };
const TYPED_IN = "input[type=text], select, textarea";

/** They are heard on the whole document, so that they work wherever the focus has gone. */
export function setUpKeys(page) {
  addEventListener("keydown", (event) => {
    const { ctrlKey, metaKey, altKey, defaultPrevented, target } = event;
    if (ctrlKey || metaKey || altKey || defaultPrevented || target.closest?.(TYPED_IN)) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    const actions = byId("viewer").open ? inViewer(page) : inGallery(page, target);
    if (!(key in actions)) return;
    event.preventDefault();
    if (!(event.repeat && key in VERDICT_KEYS)) actions[key](key);
  });
}

function inViewer(page) {
  return { ...page.viewer.keys, ...verdictKeys(page.view, page.selection), u: () => undo(page) };
}

function inGallery(page, target) {
  const { view } = page;
  const card = target.closest?.("#cards .entry")?.querySelector(".card");
  const anywhere = {
    "/": () => byId("search").focus({ preventScroll: true }),
    u: () => undo(page),
  };
  if (!card) return anywhere;
  const { selection } = parse(view.data, card.getAttribute("href"));
  const step = (key) => {
    const item = selection.item + STEPS[key];
    if (item === byId("cards").children.length) byId("more").querySelector("button")?.click();
    else focusCard(item);
  };
  return {
    ...anywhere,
    ...verdictKeys(view, selection),
    ...Object.fromEntries(Object.keys(STEPS).map((key) => [key, step])),
    Escape: () => document.querySelector("#kinds [aria-current=true]")?.focus(),
  };
}

function verdictKeys(view, selection) {
  const give = (key) => giveVerdict(view, selection, VERDICT_KEYS[key]);
  return { l: give, m: give };
}
