// The four charts of the selection.

import { chart } from "deteval/chart.js";
import { scoreRange } from "deteval/controls.js";
import { binByScore, rates, sum } from "deteval/counts.js";
import { byId, fill, html } from "deteval/dom.js";
import { amount, fraction } from "deteval/format.js";
import { remember } from "deteval/view.js";

const COLOURS = [0, 1, 2, 3, 4, 5].map((at) => `var(--series-${at})`);
const GREY_CURVES = 60;
const [SCORE_STEPS, CALIBRATION_BINS] = [100, 10];

export function showCharts(view) {
  const { model, iou, classes } = view.selection;
  const [low, high] = scoreRange(view.data);
  const edges = Array.from(
    { length: SCORE_STEPS },
    (_, at) => low + ((high - low) * at) / SCORE_STEPS,
  );
  const bins = remember("bins", [model, iou, classes, view.groups], () =>
    binByScore(view.state(), view.isChosen, edges),
  );
  const areProbabilities = low === 0 && high === 1;
  fill(
    byId("charts"),
    byRecall(view),
    byScore(view, bins, [low, high]),
    byThreshold(view),
    calibration(view, areProbabilities && bins),
  );
}

function byRecall(view) {
  const [curves, ap] = [view.curves(), view.apAt()];
  const recalls = view.data.recallGrids.coco101;
  const labels = view.classes
    .filter((label) => curves.objects[label] > 0)
    .sort((one, other) => ap[other] - ap[one]);
  const [isNamed, stride] = [
    labels.length <= COLOURS.length,
    Math.ceil(labels.length / GREY_CURVES),
  ];
  const mean = new Float64Array(recalls.length);
  const steps = (heights) =>
    [...heights].flatMap((height, at) =>
      at && heights[at - 1]
        ? [
            [recalls[at - 1], height],
            [recalls[at], height],
          ]
        : [],
    );
  const series = labels.flatMap((label, at) => {
    const heights = curves.heights(label, recalls);
    for (let column = 0; column < mean.length; column++)
      mean[column] += heights[column] / labels.length;
    if (at % stride) return [];
    const look = isNamed
      ? { colour: COLOURS[at], label: `${view.data.classes[label]} ${fraction(ap[label])}` }
      : { colour: "var(--muted)", style: "thin" };
    return [{ points: steps(heights), ...look }];
  });
  if (labels.length > 1)
    series.push({ points: steps(mean), style: "bold", label: `mean ${fraction(view.mean(ap))}` });
  const { precision, recall } = view.totals();
  series.push({ points: [[recall, precision]], dots: true });
  const grey = isNamed ? "" : `Grey: ${stride > 1 ? `one class in ${stride}` : "each class"}. `;
  const note = `${grey}The dot pools the classes at the score threshold.`;
  return chart({
    title: "Precision against recall",
    x: "Recall",
    y: "Precision",
    series,
    note,
    scope: view.describe(),
  });
}

function byScore(view, bins, range) {
  const { objects } = view.totals();
  let [hits, alarms] = [0, 0];
  const points = bins.toReversed().map((bin) => {
    hits += bin.gain;
    alarms += bin.alarms;
    return { score: bin.low, ...rates(hits, alarms, objects - hits) };
  });
  const series = Object.entries({ precision: "precision", recall: "recall", f1: "F1" }).map(
    ([key, title], at) => ({
      points: points.map((point) => [point.score, point[key]]),
      colour: COLOURS[at],
      label: `${title} ${fraction(view.totals()[key])}`,
    }),
  );
  const score = Math.min(Math.max(view.selection.score, range[0]), range[1]);
  series.push({
    points: [
      [score, 0],
      [score, 1],
    ],
    style: "guide",
  });
  return chart({
    title: "What the score threshold trades",
    x: "Score threshold",
    range,
    series,
    scope: view.describe(),
  });
}

function byThreshold(view) {
  const { ious, overlapName } = view.data;
  if (ious.length < 2 || !view.hasLayers) return null;
  const points = ious
    .map((iou, at) => [iou, view.mean(view.apAt(at))])
    .sort(([one], [other]) => one - other);
  const ticks = points.map(([iou]) => iou).filter((_, at) => at % Math.ceil(ious.length / 6) === 0);
  return chart({
    title: `mAP at each ${overlapName} threshold`,
    x: `${overlapName} threshold`,
    y: "mAP",
    range: [points[0][0], points.at(-1)[0]],
    ticks,
    series: [
      { points, colour: COLOURS[0], dots: true },
      {
        points: [
          [view.iou, 0],
          [view.iou, 1],
        ],
        style: "guide",
      },
    ],
    note: "Detections of any score count.",
    scope: view.describe("score"),
  });
}

function calibration(view, fineBins) {
  if (!fineBins)
    return html(
      "p",
      { class: "note" },
      "Some scores lie outside 0 to 1, so they are no probabilities, and calibration does not apply.",
    );
  const width = SCORE_STEPS / CALIBRATION_BINS;
  const bins = Array.from({ length: CALIBRATION_BINS }, (_, at) => {
    const total = (key) => sum(fineBins.slice(at * width, (at + 1) * width).map((bin) => bin[key]));
    return { count: total("hits") + total("alarms"), hits: total("hits"), scores: total("scores") };
  });
  const count = sum(bins.map((bin) => bin.count));
  const gap = sum(bins.map(({ hits, scores }) => Math.abs(scores - hits))) / count;
  const points = bins.map((bin) => [bin.scores / bin.count, bin.hits / bin.count]);
  const figure = chart({
    title: "Can the scores be trusted?",
    x: "Mean score",
    y: "Precision",
    series: [
      {
        points: [
          [0, 0],
          [1, 1],
        ],
        style: "guide",
      },
      { points, colour: COLOURS[0], dots: true, label: `mean gap (D-ECE) ${fraction(gap)}` },
    ],
    note: `Below the diagonal, the model is too sure. All ${amount(count)} detections count, of any score.`,
    scope: view.describe("score"),
  });
  figure.id = "calibration";
  return figure;
}
