// Marking a label or a detection as a wrong label or a wrong model, and downloading the marks.

import { byId, fill, html } from "deteval/dom.js";
import { amount, capitalised } from "deteval/format.js";
import { marksOf } from "deteval/marks.js";
import { subjectId, subjectOf, tableOf } from "deteval/review_table.js";
import { link, markKey, NONE, ownerOf } from "deteval/selection.js";
import { Verdict } from "deteval/verdicts.js";

export const VERDICT_KEYS = { l: Verdict.LABEL, m: Verdict.MODEL };

export function setUpReview(page) {
  const { verdicts } = page.data;
  verdicts.addEventListener("change", () => showReview(page.view));
  for (const button of document.querySelectorAll("[data-undo]"))
    button.addEventListener("click", () => undo(page));
  byId("download").addEventListener("click", () => {
    const table = new Blob([tableOf([...verdicts.entries.values()])], { type: "text/csv" });
    const href = URL.createObjectURL(table);
    html("a", { href, download: "review.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    byId("review-command").hidden = false;
  });
}

/** An opened image turns to the mark whose verdict is taken back, so that the change is seen. */
export function undo({ data, selection, select }) {
  const subject = data.verdicts.undo();
  if (!subject || selection.image < 0) return;
  const { model, side, row } = subject;
  const [image, focus] = [data.models[model][side].image[row], markKey(model, side, row)];
  select({ image, focus, item: image === selection.image ? selection.item : NONE }, true);
}

/** Bring the tally, and every button and badge of a verdict, up to date. */
export function showReview(view) {
  const { verdicts } = view.data;
  const given = [...verdicts.entries.values()].map(({ verdict }) => verdict);
  const counts = Object.values(Verdict).map(
    (verdict) => `${verdict}: ${amount(given.filter((each) => each === verdict).length)}`,
  );
  byId("review").hidden = !given.length && !verdicts.canUndo;
  fill(
    byId("tally"),
    link(view, { kind: "marked", classes: [] }, {}, `${amount(given.length)} marked`),
    html("span", { class: "note" }, ` ${counts.join(" · ")}`),
  );
  byId("download").disabled = !given.length;
  byId("review-command").hidden = true;
  byId("not-stored").hidden = verdicts.isStored;
  for (const button of document.querySelectorAll("[data-undo]"))
    button.disabled = !verdicts.canUndo;
  for (const element of document.querySelectorAll("[data-subject]")) showVerdict(element, verdicts);
}

/** The two buttons of one mark. */
export function verdictButtons(view, scene, mark, attributes = {}) {
  const buttons = Object.entries(VERDICT_KEYS).map(([key, verdict]) => {
    const onclick = () => view.data.verdicts.toggle(subjectOf(view, scene, mark), verdict);
    const usual = { type: "button", value: verdict, "aria-keyshortcuts": key, "data-key": key };
    const hint = html("kbd", { "aria-hidden": "true" }, key);
    return html("button", { ...usual, onclick, ...attributes }, capitalised(verdict), hint);
  });
  return withVerdict(view, scene, mark, html("div", { class: "verdicts" }, buttons));
}

/** Make an element follow the verdict on a mark. */
export function withVerdict(view, scene, mark, element) {
  element.dataset.subject = subjectId(view, scene, mark);
  showVerdict(element, view.data.verdicts);
  return element;
}

/** Give a verdict by keyboard, which may be quicker than the scene is drawn. */
export async function giveVerdict(view, { image, focus }, verdict) {
  const scene = await view.source.scene(image);
  const model = ownerOf(view.data, focus);
  const mark = scene && model >= 0 && marksOf(view, scene, model).find(({ key }) => key === focus);
  if (mark) view.data.verdicts.toggle(subjectOf(view, scene, mark), verdict);
}

function showVerdict(element, verdicts) {
  const verdict = verdicts.of(element.dataset.subject) ?? "";
  element.dataset.verdict = verdict;
  for (const button of element.querySelectorAll("button"))
    button.setAttribute("aria-pressed", button.value === verdict);
}
