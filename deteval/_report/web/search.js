// The search box, which finds classes and images by any part of their names.

import { byId, fill, html, name } from "deteval/dom.js";
import { amount, counted } from "deteval/format.js";
import { matchingNames } from "deteval/names.js";

const OFFERED = { classes: 30, images: 8 };

/** `current()` gives the selection, and `select(changes)` changes it. */
export function setUpSearch(data, current, select) {
  const [input, list] = [byId("search"), byId("search-options")];
  let [offered, active] = [[], 0];

  function search() {
    const text = input.value.trim();
    const [classes, images] = [data.classes, data.images].map((all) => matchingNames(all, text));
    const ofClasses = classes.slice(0, OFFERED.classes).map((label) => {
      const changes = { classes: [...new Set([...current().classes, label])] };
      return option(name(data.classes[label]), "class", changes);
    });
    const ofImages = images
      .slice(0, text ? OFFERED.images : 0)
      .map((image) => option(name(data.images[image]), "image", { image }));
    const whole = `List ${text ? "the" : "all"} ${counted(images.length, "image")}`;
    const listing =
      images.length > (text ? 1 : 0) &&
      option(whole, "", { kind: "images", name: text, classes: [] });
    const rest = classes.length - ofClasses.length;
    const more = rest > 0 && note(`${amount(rest)} more classes: keep typing`);
    fill(
      list,
      text ? [ofClasses, more, ofImages, listing] : [listing, ofClasses, more],
      !classes.length && !images.length && note("No class or image has such a name"),
    );
    offered = [...list.querySelectorAll("[role=option]")];
    setOpen(true);
    activate(0);
  }

  function option(words, noun, changes) {
    const onclick = () => {
      input.value = "";
      setOpen(false);
      select(changes);
    };
    return html("li", { role: "option", "data-noun": noun, onclick }, words);
  }

  function note(text) {
    return html("li", { class: "note", role: "presentation" }, text);
  }

  function activate(at) {
    if (!offered.length) return;
    active = (at + offered.length) % offered.length;
    offered.forEach((element, index) => {
      element.id = `option-${index}`;
      element.setAttribute("aria-selected", index === active);
    });
    input.setAttribute("aria-activedescendant", `option-${active}`);
    // scrollIntoView would scroll the page as well.
    list.scrollTop = offered[active].offsetTop - list.clientHeight / 2;
  }

  function setOpen(isOpen) {
    list.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
  }

  const keys = {
    ArrowDown: () => (list.hidden ? search() : activate(active + 1)),
    ArrowUp: () => activate(active - 1),
    Enter: () => !list.hidden && offered[active]?.click(),
    Escape: () => setOpen(false),
  };
  input.addEventListener("input", search);
  input.addEventListener("click", search);
  input.addEventListener("blur", () => setOpen(false));
  input.addEventListener("keydown", (event) => {
    if (!(event.key in keys) || event.isComposing) return;
    event.preventDefault();
    keys[event.key]();
  });
  list.addEventListener("mousedown", (event) => event.preventDefault()); // the box keeps the focus
}
