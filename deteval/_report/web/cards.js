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
import { amount, capitalised, letter } from "deteval/format.js";
import { Fate } from "deteval/kinds.js";
import { isListed, listsOf } from "deteval/listing.js";
import { captionOf, explain, marksOf } from "deteval/marks.js";
import { link, markKey } from "deteval/selection.js";

const ASPECT = 4 / 3;
const MOST_OTHERS = 40; // marks that are drawn faintly, for context

/** The card is empty until `ready` settles, for its scene may have to be fetched. */
export function card(view, item, width) {
  const focus = item.side ? markKey(item.model, item.side, item.row) : "";
  const models = listsOf(view).isChange ? [0, 1] : [item.model ?? view.selection.model];
  const frames = html(
    "span",
    { class: "frames" },
    models.map(() => html("span", { class: "frame" })),
  );
  const words = html("span", { class: "words" });
  const element = link(view, { image: item.image, focus }, { class: "card" }, frames, words);
  const ready = view.source.scene(item.image).then((scene) => {
    const marks = models.map((model) => marksOf(view, scene, model));
    const plan = focus ? planCrop(view, scene, marks, focus) : planImage(view, scene, item);
    const panes = marks.map((own, at) => {
      const tag = models.length > 1 && html("b", { class: "tag" }, letter(at));
      return html(
        "span",
        { class: "frame" },
        picture(view, scene, own, plan, width / models.length),
        tag,
      );
    });
    fill(frames, panes);
    const problem =
      scene.problem && html("i", { class: "problem" }, `${capitalised(scene.problem)}.`);
    fill(words, plan.words, html("bdi", { class: "file" }, view.data.images[item.image]), problem);
  });
  return { element, ready };
}

/** The mark and its partner stand out. So does what the other model has in that place. */
function planCrop(view, scene, marks, focus) {
  const mark = marks.flat().find(({ key }) => key === focus);
  const strong = new Set([mark, mark.partner].filter(Boolean));
  const region = cropRegion(scene, [...strong], ASPECT);
  const said = [mark];
  if (marks.length > 1) {
    const object = mark.side === "objects" ? mark : mark.partner;
    const other = object && marks[1 - mark.model].find((each) => isSameObject(view, each, object));
    for (const each of [other, other?.partner].filter(Boolean)) strong.add(each);
    if (other && mark === object) said.unshift(other);
  }
  const words = said.map((each) => {
    const { kind, detail } = explain(view, each);
    const whose = marks.length > 1 && `${letter(each.model)}: `;
    return [html("b", { class: each.tone }, whose, kind), html("span", {}, name(detail))];
  });
  return {
    region,
    words: [html("strong", {}, name(captionOf(view, mark))), words],
    strongOf: (own) => own.filter((each) => strong.has(each)),
  };
}

function planImage(view, scene, { count }) {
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
