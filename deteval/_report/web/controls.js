// The bar that shows the selection and changes it.

import { byId, fill, html, name } from "deteval/dom.js";
import { setUpSearch } from "deteval/search.js";
import { addressOf, CLOSED, defaultSelection, link, NONE, parseScore } from "deteval/selection.js";

let isTyping = false; // in the score's box, whose text must then be left alone

/** `select(changes)` goes to a selection, and `preview(changes)` only shows it. */
export function setUpControls(data, current, select, preview) {
  setUpSearch(data, current, select);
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
  const slider = byId("score-slider");
  Object.assign(slider, { min: low, max: high });
  const slid = () => ({
    score: Number(slider.value) === low ? low : Number(Number(slider.value).toFixed(digits)),
  });
  slider.addEventListener("input", () => preview(slid()));
  slider.addEventListener("change", () => select(slid()));
  setUpScoreBox(data, current, select);
  document.addEventListener("click", ({ target }) => {
    const heading = byId(target.dataset?.section)?.querySelector("h2");
    heading?.scrollIntoView();
    heading?.focus({ preventScroll: true });
  });
}

export function showControls(view) {
  const { data, selection } = view;
  for (const key of ["size", "slice", "iou"]) byId(key).value = selection[key];
  if (!isTyping) {
    byId("score").value = selection.score;
    showScoreFault(data, selection.score);
  }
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
    addressOf(data, { ...selection, ...CLOSED, shown: 0 }) !==
    addressOf(data, defaultSelection(data));
  fill(byId("chips"), chips);
  byId("reset").hidden = !isChanged;
}

/**
 * A score applies as it is typed. If it waited for the box to lose the focus, the page would be
 * drawn anew in the middle of the click that takes the focus away.
 */
function setUpScoreBox(data, current, select) {
  const box = byId("score");
  let before = null; // the score to return to while the text is not a valid one
  box.addEventListener("input", () => {
    const typed = parseScore(box.value);
    before ??= current().score;
    const isValid = !showScoreFault(data, typed);
    if (/^[-+.,\s]*$/.test(box.value)) byId("score-fault").hidden = true; // it is only begun
    const score = isValid ? typed : before;
    isTyping = true;
    if (score !== current().score) select({ score });
    isTyping = false;
  });
  box.addEventListener("change", () => {
    before = null;
    showScoreFault(data, parseScore(box.value));
  });
}

/** Say so if a score is not on the scale of the detections, and return whether it is not. */
function showScoreFault(data, score) {
  const [low, high] = scoreRange(data);
  const isFaulty = !(low <= score && score <= high);
  const ends = [low, high].map((end) => Number(end.toPrecision(6)));
  const isPercentage = high === 1 && score > 1 && score <= 100;
  const advice = isPercentage
    ? ` For ${score}%, type ${Number((score / 100).toPrecision(6))}.`
    : "";
  fill(byId("score-fault"), `Type a score from ${ends.join(" to ")}.${advice}`);
  byId("score-fault").hidden = !isFaulty;
  byId("score").setAttribute("aria-invalid", isFaulty);
  return isFaulty;
}

/** From 0 to 1, or as far beyond as the scores go. */
export function scoreRange(data) {
  const ends = data.models.flatMap(({ detections: { score } }) =>
    score.length ? [score[0], score.at(-1)] : [],
  );
  return [Math.min(0, ...ends), Math.max(1, ...ends)];
}
