// One card of the gallery: a crop round an object or a detection, or a whole image.

import { fill, html, name, svg } from "deteval/dom.js";
import {
  cropRegion,
  drawCaptions,
  drawMarks,
  drawPicture,
  meets,
  wholeRegion,
} from "deteval/drawing.js";
import { amount, capitalised, counted, letter } from "deteval/format.js";
import { Fate } from "deteval/kinds.js";
import { isListed, listsOf } from "deteval/listing.js";
import { captionOf, explain, marksOf } from "deteval/marks.js";
import { verdictButtons } from "deteval/review.js";
import { link } from "deteval/selection.js";
import { NOT_HELD } from "deteval/source.js";

const ASPECT = 4 / 3;
const MOST_OTHERS = 40; // marks that are drawn faintly, for context

/** The card is empty until `ready` settles, for its scene may have to be fetched. */
export function card(view, listed, width) {
  const { image, focus, item } = listed;
  const models = listsOf(view).isChange ? [0, 1] : [listed.model ?? view.selection.model];
  const frames = html(
    "span",
    { class: "frames" },
    models.map(() => html("span", { class: "frame" })),
  );
  const fileName = view.data.images[image];
  const file = html("bdi", { class: "file", title: fileName }, fileName);
  const words = html("span", { class: "words" }, file);
  const anchor = link(view, { image, focus, item }, { class: "card" }, frames, words);
  const element = html("div", { class: "entry" }, anchor);
  const showProblem = (text) => {
    words.querySelector(".problem")?.remove();
    words.append(html("i", { class: "problem" }, text));
  };
  const draw = (scene) => {
    if (!scene) return showProblem(NOT_HELD);
    const marks = models.map((model) => marksOf(view, scene, model));
    const plan = (focus ? planCrop : listed.count ? planImage : planAll)(
      view,
      scene,
      marks,
      listed,
    );
    const panes = marks.map((own, at) => {
      const tag = models.length > 1 && html("b", { class: "tag" }, letter(at));
      const drawing = picture(view, scene, own, plan, width / models.length);
      return html("span", { class: "frame" }, drawing, tag);
    });
    fill(frames, panes);
    words.prepend(...[plan.words].flat(Infinity));
    if (scene.problem) showProblem(`${capitalised(scene.problem)}.`);
    // The keys reach these buttons, so that Tab can go from card to card.
    if (plan.mark) element.append(verdictButtons(view, scene, plan.mark, { tabindex: -1 }));
  };
  frames.addEventListener("error", () => showProblem(view.source.noPicture), true);
  const ready = view.source.scene(image).then(draw, ({ message }) => showProblem(message));
  return { element, anchor, ready };
}

/** The mark and its partner stand out. So does what the other model has in that place. */
function planCrop(view, scene, marks, { focus }) {
  const mark = marks.flat().find(({ key }) => key === focus);
  const strong = new Set([mark, mark.partner].filter(Boolean));
  const region = cropRegion(scene, [...strong], ASPECT);
  const described = [mark];
  if (marks.length > 1) {
    const object = mark.side === "objects" ? mark : mark.partner;
    const other = object && marks[1 - mark.model].find((each) => isSameObject(view, each, object));
    for (const each of [other, other?.partner].filter(Boolean)) strong.add(each);
    if (other && mark === object) described.unshift(other);
  }
  const words = described.map((each) => {
    const { kind, detail } = explain(view, each);
    const whose = marks.length > 1 && `${letter(each.model)}: `;
    return [html("b", { class: each.tone }, whose, kind), html("span", {}, name(detail))];
  });
  return {
    mark,
    region,
    words: [html("strong", {}, name(captionOf(view, mark))), words],
    strongOf: (own) => own.filter((each) => strong.has(each)),
  };
}

function planImage(view, scene, _marks, { count }) {
  const listed = isListed(view);
  const strongOf = (own) => {
    const chosen = own.filter(({ model, side, row }) => {
      const isOfA = side === "objects" && model === 0 && listsOf(view).isChange;
      return isOfA ? listed(1, side, view.data.counterparts[row]) : listed(model, side, row);
    });
    return [...new Set([...chosen, ...chosen.map((mark) => mark.partner).filter(Boolean)])];
  };
  const words = html("strong", {}, `${amount(count)} on this image`);
  return { region: wholeRegion(scene, ASPECT), words, strongOf };
}

/** A whole image with all its hits and errors. */
function planAll(_view, scene, [marks]) {
  const tones = { hit: ["hit"], alarm: ["false alarm"], miss: ["miss", "misses"] };
  const counts = Object.entries(tones).map(([tone, nouns]) =>
    counted(marks.filter((mark) => mark.tone === tone).length, ...nouns),
  );
  return {
    region: wholeRegion(scene, ASPECT),
    words: html("strong", {}, counts.join(", ")),
    strongOf: (own) => own.filter(({ tone }) => tone in tones),
  };
}

function isSameObject({ data }, mark, object) {
  const [a, b] = mark.model === 0 ? [mark, object] : [object, mark];
  return mark.side === "objects" && mark.tone !== "ignored" && data.counterparts[a.row] === b.row;
}

function picture(view, scene, marks, { region, strongOf }, width) {
  const strong = new Set(strongOf(marks));
  const isContext = (mark) =>
    (["hit", "alarm", "miss"].includes(mark.tone) || mark.fate === Fate.IGNORED) &&
    meets(mark.shape.box, region);
  const others = marks.filter((mark) => !strong.has(mark) && isContext(mark)).slice(0, MOST_OTHERS);
  return svg(
    "svg",
    { viewBox: region.join(" "), "aria-hidden": "true" },
    drawPicture(scene, region[2] < Math.max(...scene.frame) / 8),
    drawMarks(scene, [...strong, ...others], (mark) => strong.has(mark)),
    drawCaptions(view, [...strong].slice(0, 12), region, width),
  );
}
