// Boxes, outlines, skeletons and masks as SVG.

import { svg } from "deteval/dom.js";

const LARGEST_FILLED = 0.1; // of the frame: a larger tint would hide the photograph

/** A strong line lies on a dark one, so that it shows on any picture. */
export function drawShape(shape, frame, isStrong) {
  const layers = isStrong ? ["halo", "line"] : ["line"];
  const line = (d, kind = "") =>
    layers.map((layer) => svg("path", { class: `${layer} ${kind}`, d }));
  const [x, y, width, height] = shape.box;
  const box = `M${x} ${y}h${width}v${height}h${-width}z`;
  const target = svg("path", { class: "target", d: box });
  if (shape.mask) {
    shape.traced ??= traceMask(...shape.mask);
    const { fill, outline, area } = shape.traced;
    const [rows, columns] = shape.mask;
    const transform = `scale(${frame[0] / columns} ${frame[1] / rows})`;
    const tint = area < LARGEST_FILLED * rows * columns && svg("path", { class: "tint", d: fill });
    return [svg("g", { transform }, tint, line(outline, "edge")), target];
  }
  if (shape.rings)
    return [line(shape.rings.map((ring) => (ring.length ? `M${ring}z` : "")).join("")), target];
  if (!shape.points) return line(box, "target");
  const bones = inGroups(shape.bones, 4).map((bone) => `M${bone}`);
  const points = inGroups(shape.points, 2).map((point) => `M${point}h0`);
  const joints = (kind, isOne) =>
    isStrong && svg("path", { class: `joints ${kind}`, d: points.filter(isOne).join("") });
  return [
    line(box, "extent"),
    line(bones.join("")),
    joints("off", (_, at) => shape.off?.includes(at)),
    line(points.join(""), "points"),
    joints("left", (_, at) => shape.sides[at] === "l"),
    joints("right", (_, at) => shape.sides[at] === "r"),
    target,
  ];
}

function inGroups(values, size) {
  return Array.from({ length: values.length / size }, (_, at) =>
    values.slice(at * size, (at + 1) * size),
  );
}

/** The pixels of a mask in COCO's run lengths, and the edges between them and the others. */
function traceMask(rows, _columns, counts) {
  const columns = new Map(); // the rows at which each column enters and leaves the mask
  let [position, area] = [0, 0];
  runLengths(counts).forEach((length, run) => {
    for (let at = position; run % 2 && at < position + length; ) {
      const [x, top] = [Math.floor(at / rows), at % rows];
      const bottom = Math.min(rows, top + position + length - at);
      if (!columns.has(x)) columns.set(x, []);
      columns.get(x).push(top, bottom);
      area += bottom - top;
      at += bottom - top;
    }
    position += length;
  });
  let [fill, outline] = ["", ""];
  const addSides = (x, left, right) => {
    const ends = [...left, ...right].sort((one, other) => one - other);
    for (const [top, bottom] of inGroups(ends, 2))
      if (bottom > top) outline += `M${x} ${top}V${bottom}`;
  };
  for (const [x, ends] of columns) {
    for (const [top, bottom] of inGroups(ends, 2)) {
      fill += `M${x} ${top}h1V${bottom}h-1z`;
      outline += `M${x} ${top}h1M${x} ${bottom}h1`;
    }
    addSides(x, columns.get(x - 1) ?? [], ends);
    if (!columns.has(x + 1)) addSides(x + 1, ends, []);
  }
  return { fill, outline, area };
}

/** Each number has five bits a character. From the fourth, it is a change from two runs before. */
function runLengths(text) {
  const runs = [];
  for (let at = 0; at < text.length; ) {
    let [value, unit, code] = [0, 1, 0];
    do {
      code = text.charCodeAt(at++) - 48;
      value += (code & 31) * unit;
      unit *= 32;
    } while (code & 32);
    if (code & 16) value -= unit;
    runs.push(runs.length > 2 ? value + runs.at(-2) : value);
  }
  return runs;
}
