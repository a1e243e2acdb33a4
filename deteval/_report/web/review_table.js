// The table of verdicts. _analysis/audit/review_table.py reads it, and describes its keys.

import { Fate, Outcome, Suspicion } from "deteval/kinds.js";
import { explain } from "deteval/marks.js";

const HEADER = "verdict,image,class,marked,model,finding,score,x,y,width,height,key,data_set";
const AUDIT_KINDS = ["missing", "wrong_class", "loose_box", "spurious", "duplicate"];
// What is wrong with the labels, if the model is right.
const SUSPICIONS = {
  objects: {
    [Fate.CLASSIFICATION]: Suspicion.MISLABELLED,
    [Fate.LOCALISATION]: Suspicion.LOOSE,
    [Fate.MISSED]: Suspicion.SPURIOUS,
  },
  detections: {
    [Outcome.CLASSIFICATION]: Suspicion.MISLABELLED,
    [Outcome.LOCALISATION]: Suspicion.LOOSE,
    [Outcome.BOTH]: Suspicion.MISSING,
    [Outcome.DUPLICATE]: Suspicion.MISSING,
    [Outcome.BACKGROUND]: Suspicion.MISSING,
  },
};
// A spreadsheet that splits rows at semicolons or tabs starts a cell after each of those too.
const FORMULA = /(^|[;\t\r\n])(?=[\s"]*[=+\-@])/g;

/** A label has the same id under both models. */
export function subjectId({ data }, scene, mark) {
  const name = encodeURIComponent(mark.className.toWellFormed());
  return mark.side === "objects"
    ? `label:${scene.key}:${mark.shape.key}:${name}`
    : `detection:${scene.key}:${boxOf(data, scene, mark).join("_")}:${name}`;
}

/** All that is kept of a marked label or detection, so that the table needs no scene. */
export function subjectOf(view, scene, mark) {
  const { data } = view;
  const { model, side, row } = mark;
  const id = subjectId(view, scene, mark);
  const suspicion = mark.finding?.suspicion ?? SUSPICIONS[side][mark.fate ?? mark.outcome];
  const cells = [
    data.images[scene.image],
    mark.className,
    side === "objects" ? "label" : "detection",
    data.models[model].name,
    explain(view, mark).kind,
    mark.score ?? "",
    ...boxOf(data, scene, mark),
    `${id}:${AUDIT_KINDS[suspicion] ?? "label"}`,
    data.review.dataSet,
  ];
  return { id, model, side, row, cells };
}

/** The byte order mark tells Excel that the text is UTF-8. */
export function tableOf(entries) {
  const rows = entries.map(({ verdict, cells }) => [verdict, ...cells].map(cellText).join(","));
  return `\ufeff${[HEADER, ...rows].join("\r\n")}\r\n`;
}

function cellText(value) {
  if (typeof value !== "string") return value;
  const text = value.replace(FORMULA, "$1'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** In the unit of the labels. */
function boxOf(data, { frame, size }, { shape }) {
  const [extent, digits] = data.review.dataSet.startsWith("pixels") ? [size, 1] : [[1, 1], 4];
  const scaled = shape.box.map((value, at) => (value * extent[at % 2]) / frame[at % 2]);
  return scaled.map((value) => Number(value.toFixed(digits)));
}
