// The bar that shows the selection and changes it.

import { setUpClassPicker } from "deteval/class_picker.js";
import { byId, fill, html, name } from "deteval/dom.js";
import { addressOf, defaultSelection, link, NONE, parseScore } from "deteval/selection.js";

/** `select(changes)` goes to a selection, and `preview(changes)` only shows it. */
export function setUpControls(data, current, select, preview) {
  setUpClassPicker(data.classes, (label) =>
    select({ classes: [...new Set([...current().classes, label])], cell: null }),
  );
  const groups = (isSize) =>
    [...data.groups.entries()]
      .filter(([, group]) => group.isSize === isSize)
      .map(([at, group]) => [at, group.name]);
  const menus = {
    size: [[NONE, "All sizes"], ...groups(true)],
    slice: [[NONE, "No slice"], ...groups(false)],
    iou: [...data.ious.entries()],
  };
  for (const [key, options] of Object.entries(menus)) {
    fill(
      byId(key),
      options.map(([value, text]) => html("option", { value }, text)),
    );
    byId(key).closest("label").hidden = options.length < 2;
    byId(key).addEventListener("change", ({ target }) => select({ [key]: Number(target.value) }));
  }
  byId("models").addEventListener("change", ({ target }) =>
    select({ model: Number(target.value) }),
  );

  const [low, high] = scoreRange(data);
  const digits = Math.min(Math.max(3 - Math.ceil(Math.log10(high - low)), 0), 20);
  const [slider, box] = [byId("score-slider"), byId("score")];
  Object.assign(slider, { min: low, max: high });
  const slid = () => ({
    score: Number(slider.value) === low ? low : Number(Number(slider.value).toFixed(digits)),
  });
  slider.addEventListener("input", () => preview(slid()));
  slider.addEventListener("change", () => select(slid()));
  box.addEventListener("change", () => {
    const score = parseScore(box.value);
    box.setCustomValidity(Number.isFinite(score) ? "" : "Type a number, such as 0.25.");
    if (box.reportValidity()) select({ score });
  });
  byId("sections").addEventListener("click", ({ target }) => {
    const heading = byId(target.dataset.section)?.querySelector("h2");
    heading?.scrollIntoView();
    heading?.focus({ preventScroll: true });
  });
}

export function showControls(view) {
  const { data, selection } = view;
  for (const key of ["size", "slice", "iou", "score"]) byId(key).value = selection[key];
  byId("score").setCustomValidity("");
  byId("score-slider").value = selection.score;
  byId("size").disabled = data.groups[selection.slice]?.of === "objects";
  for (const input of byId("models").querySelectorAll("input"))
    input.checked = Number(input.value) === selection.model;
  const chips = selection.classes.map((label) => {
    const classes = selection.classes.filter((other) => other !== label);
    const attributes = { class: "chip", "aria-label": `Remove ${data.classes[label]}` };
    return link(view, { classes }, attributes, name(data.classes[label]), " ×");
  });
  const isChanged =
    addressOf(data, { ...selection, image: NONE, focus: "" }) !==
    addressOf(data, defaultSelection(data));
  fill(byId("chips"), chips);
  byId("reset").hidden = !isChanged;
}

/** From 0 to 1, or as far beyond as the scores go. */
export function scoreRange(data) {
  const ends = data.models.flatMap(({ detections: { score } }) =>
    score.length ? [score[0], score.at(-1)] : [],
  );
  return [Math.min(0, ...ends), Math.max(1, ...ends)];
}
