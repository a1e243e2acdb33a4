// The data under one selection. Each result is kept for as long as what it depends on stands.

import { Curves } from "deteval/average_precision.js";
import { changesOf } from "deteval/changes.js";
import { definedMean, Tally } from "deteval/counts.js";
import { counted, letter } from "deteval/format.js";
import { fatesOf, keptCount, outcomesOf } from "deteval/outcomes.js";
import { NONE } from "deteval/selection.js";

const remembered = new Map();
const averagePrecisions = new Map(); // small, but slow to compute, so all are kept

/** The last result under this name, if its inputs were the same. */
export function remember(name, inputs, compute) {
  const key = JSON.stringify(inputs);
  if (remembered.get(name)?.key !== key) remembered.set(name, { key, value: compute() });
  return remembered.get(name).value;
}

export class View {
  constructor(data, source, selection) {
    Object.assign(this, { data, source, selection });
    this.groups = [selection.size, selection.slice].filter((group) => group >= 0);
    this.iou = data.ious[selection.iou];
    this.hasLayers = data.models.every((model) => model.layers);
    this.classes = selection.classes.length ? selection.classes : [...data.classes.keys()];
    this.isChosen = new Uint8Array(data.classes.length);
    for (const label of this.classes) this.isChosen[label] = 1;
    /** What decides the outcome of every row of one model. */
    this.matching = [selection.iou, this.groups, selection.score];
  }

  /** Whether it needs data that is still on its way. */
  get isWaiting() {
    const { iou, kind } = this.selection;
    const needsLayers = this.groups.length > 0 || iou !== this.data.firstIou || kind === "doubts";
    return needsLayers && !this.hasLayers;
  }

  /** One model's outcomes and fates, and how many of its detections reach the score. */
  state(index = this.selection.model) {
    const { iou, score } = this.selection;
    const model = this.data.models[index];
    const layer = remember(`layer ${index}`, [iou, this.groups], () =>
      outcomesOf(model, iou, this.groups),
    );
    return remember(`state ${index}`, this.matching, () => stateOf(model, layer, score));
  }

  byClass(index = this.selection.model) {
    const count = () => new Tally(this.state(index), "label", this.data.classes.length);
    return remember(`tally ${index}`, this.matching, count);
  }

  totals(index = this.selection.model) {
    const inputs = [this.matching, this.selection.classes];
    return remember(`totals ${index}`, inputs, () => this.byClass(index).of(this.classes));
  }

  changes() {
    return remember("changes", [this.matching, this.selection.classes], () =>
      changesOf(this.data, this.state(0), this.state(1), this.isChosen),
    );
  }

  /** The precision-recall curves at the chosen threshold. */
  curves() {
    const { model, layer } = this.state();
    const inputs = [this.selection.model, this.selection.iou, this.groups];
    return remember("curves", inputs, () => new Curves(model, layer, this.data.classes.length));
  }

  /** Each class's AP at one threshold. */
  apAt(iou = this.selection.iou) {
    const { data, groups, selection } = this;
    const key = this.#apKey(iou);
    if (!averagePrecisions.has(key)) {
      const model = data.models[selection.model];
      const curves =
        iou === selection.iou
          ? this.curves()
          : new Curves(model, outcomesOf(model, iou, groups), data.classes.length);
      const ap = Float64Array.from(data.classes, (_, at) => curves.averagePrecision(at, data));
      averagePrecisions.set(key, ap);
    }
    return averagePrecisions.get(key);
  }

  /** Whether `classAp` has nothing left to compute. */
  get knowsClassAp() {
    return this.data.ious.every((_, iou) => averagePrecisions.has(this.#apKey(iou)));
  }

  /** Each class's AP over all thresholds; NaN until the layers are there. */
  classAp() {
    const { classes, ious } = this.data;
    const means = new Float64Array(classes.length).fill(this.hasLayers ? 0 : Number.NaN);
    for (const iou of this.hasLayers ? ious.keys() : []) {
      this.apAt(iou).forEach((ap, label) => {
        means[label] += ap / ious.length;
      });
    }
    return means;
  }

  #apKey(iou) {
    return `${this.selection.model} ${iou} ${this.groups}`;
  }

  /** The mean of one value for each class, over the chosen classes that have objects. */
  mean(values) {
    return definedMean(this.classes.map((label) => values[label]));
  }

  /** The selection in words, less the parts that something does not follow. */
  describe(...without) {
    const { data, selection } = this;
    const names = selection.classes.map((label) => data.classes[label]);
    const parts = {
      model: data.models.length > 1 && `model ${letter(selection.model)}`,
      classes: names.length > 4 ? counted(names.length, "class", "classes") : names.join(", "),
      slice: data.groups[selection.slice]?.name,
      size: selection.size >= 0 && `${data.groups[selection.size].name} objects`,
      iou: `${data.overlapName} ${this.iou}`,
      score: `scores from ${selection.score}`,
    };
    parts.classes ||= "all classes";
    const said = Object.entries(parts).filter(([key, text]) => text && !without.includes(key));
    return said.map(([, text]) => text).join(" · ");
  }
}

/** Compute each model's AP for each size before it is chosen, in steps too short to be felt. */
export async function computeAhead({ data, source, selection }) {
  const sizes = [...data.groups.keys()].filter((at) => data.groups[at].isSize);
  for (const size of [NONE, ...sizes]) {
    for (const model of data.models.keys()) {
      const view = new View(data, source, { ...selection, model, size, slice: NONE, iou: NONE });
      for (const iou of data.ious.keys()) {
        await new Promise((done) => setTimeout(done));
        view.apAt(iou);
      }
    }
  }
}

export function stateOf(model, layer, score) {
  const kept = keptCount(model, score);
  return { model, layer, kept, fates: fatesOf(layer, kept) };
}
