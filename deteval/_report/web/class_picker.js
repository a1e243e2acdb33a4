// The search box that adds a class to the selection.

import { byId, fill, html, name } from "deteval/dom.js";
import { amount } from "deteval/format.js";

const OFFERED = 30;

/** `add` is called with the class that was picked. */
export function setUpClassPicker(classes, add) {
  const [input, list] = [byId("class-search"), byId("class-options")];
  const lowered = classes.map((text) => text.toLowerCase());
  let [offered, active] = [[], 0];

  function search() {
    const wanted = input.value.trim().toLowerCase();
    const rank = (label) => (lowered[label] === wanted ? 0 : 2 - lowered[label].startsWith(wanted));
    const found = [...lowered.keys()].filter((label) => lowered[label].includes(wanted));
    offered = found.sort((one, other) => rank(one) - rank(other)).slice(0, OFFERED);
    const rest = found.length - offered.length;
    const note = found.length
      ? rest > 0 && `${amount(rest)} more: keep typing`
      : "No class has such a name";
    fill(
      list,
      offered.map(option),
      note && html("li", { class: "note", role: "presentation" }, note),
    );
    setOpen(true);
    activate(0);
  }

  function option(label, at) {
    return html(
      "li",
      { role: "option", id: `option-${at}`, onclick: () => pick(label) },
      name(classes[label]),
    );
  }

  function activate(at) {
    if (!offered.length) return;
    active = (at + offered.length) % offered.length;
    for (const index of offered.keys())
      list.children[index].setAttribute("aria-selected", index === active);
    input.setAttribute("aria-activedescendant", `option-${active}`);
    list.children[active].scrollIntoView({ block: "nearest" });
  }

  function setOpen(isOpen) {
    list.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
  }

  function pick(label) {
    input.value = "";
    setOpen(false);
    add(label);
  }

  const keys = {
    ArrowDown: () => (list.hidden ? search() : activate(active + 1)),
    ArrowUp: () => activate(active - 1),
    Enter: () => !list.hidden && offered.length && pick(offered[active]),
    Escape: () => setOpen(false),
  };
  input.addEventListener("input", search);
  input.addEventListener("click", search);
  input.addEventListener("blur", () => setOpen(false));
  input.addEventListener("keydown", (event) => {
    if (!(event.key in keys)) return;
    event.preventDefault();
    keys[event.key]();
  });
  list.addEventListener("mousedown", (event) => event.preventDefault()); // the box keeps the focus
}
