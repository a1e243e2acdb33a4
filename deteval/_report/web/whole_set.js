// The parts that Python wrote for the whole set. They follow only the model and the classes.

import { byId } from "deteval/dom.js";

/** Put in the server's HTML, in which its templates have escaped every name. */
export function insertSlots(slots) {
  for (const [id, markup] of Object.entries(slots)) byId(id).innerHTML = markup;
}

export function filterWholeSet({ data, selection }) {
  const chosen = new Set(selection.classes.map((label) => data.classes[label]));
  for (const part of document.querySelectorAll("[data-model]"))
    part.toggleAttribute("hidden", Number(part.dataset.model) !== selection.model);
  for (const row of document.querySelectorAll("tr[data-class]"))
    row.toggleAttribute("hidden", chosen.size > 0 && !chosen.has(row.dataset.class));
}
