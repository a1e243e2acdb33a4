// Draw a part of an image with its marks. A region is x, y, width and height in the scene's frame.

import { sum } from "deteval/counts.js";
import { svg } from "deteval/dom.js";
import { captionOf } from "deteval/marks.js";
import { drawShape } from "deteval/shapes.js";

export const MOST_MARKS = 2000;
const CONTEXT = 1.7; // a crop's side over that of its marks
const SMALLEST_CROP = 64; // in the image's pixels
const TEXT = { size: 12, height: 17, margin: 4, letters: 28 }; // in the screen's pixels
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `600 ${TEXT.size}px system-ui, sans-serif`;

export function drawPicture(scene, isLarge = false) {
  const [width, height] = scene.frame;
  const href = (isLarge && scene.largePicture) || scene.picture;
  return [
    svg("rect", { class: "blank", width, height }),
    href && svg("image", { href, width, height, preserveAspectRatio: "none" }),
  ];
}

/** `marks` has the most important first. Those that `isStrong` rejects are drawn faintly. */
export function drawMarks(scene, marks, isStrong) {
  return marks
    .slice(0, MOST_MARKS)
    .reverse()
    .map((mark) => {
      const classes = `mark ${mark.side} ${mark.tone}${isStrong(mark) ? "" : " faint"}`;
      return svg(
        "g",
        { class: classes, "data-mark": mark.key },
        drawShape(mark.shape, scene.frame, isStrong(mark)),
      );
    });
}

/** Captions lie whole inside the region. One that finds no free place is left out. */
export function drawCaptions(view, marks, region, pixelsAcross) {
  const unit = region[2] / pixelsAcross;
  const room = [pixelsAcross, region[3] / unit];
  const inSight = marks.filter((mark) => meets(mark.shape.box, region));
  const boxes = inSight.map(({ shape: { box } }) =>
    box.map((value, at) => (value - (at < 2 ? region[at] : 0)) / unit),
  );
  const obstacles = boxes.slice(0, 300).map(partToKeepClear);
  const captions = inSight.slice(0, 80).map((mark, at) => {
    const text = captionOf(view, { ...mark, className: shortened(mark.className) });
    const length = ruler.measureText(text).width + 2 * TEXT.margin;
    const places = placesBeside(boxes[at], length, room, mark.side === "objects");
    const covers = places.map((place) => sum(obstacles.map((box) => sharedArea(place, box))));
    const least = Math.min(...covers);
    // One mark and its partner are named even if there is no free place.
    if (least > 0.1 * length * TEXT.height && inSight.length > 2) return null;
    const place = places[covers.indexOf(least)];
    obstacles.push(...Array(10).fill(place)); // another caption is the worst thing to cover
    return svg(
      "g",
      {
        class: `caption ${mark.tone}`,
        "data-mark": mark.key,
        transform: `translate(${place[0]} ${place[1]})`,
      },
      svg("rect", { width: length, height: TEXT.height, rx: 2 }),
      svg("text", { x: TEXT.margin, y: TEXT.size + 0.5, "font-size": TEXT.size }, text),
    );
  });
  return svg("g", { transform: `translate(${region[0]} ${region[1]}) scale(${unit})` }, captions);
}

/** All of a small box, and of a large one the top, where a person's head is. */
function partToKeepClear([x, y, width, height]) {
  return [x, y, width, height > 6 * TEXT.height ? height / 3 : height];
}

/** From the best. A label's caption goes below and a detection's above, as they often coincide. */
function placesBeside([x, y, width, height], length, room, isLabel) {
  const [above, below] = [y - TEXT.height, y + height];
  const [bottom, right] = [Math.min(below, room[1]) - TEXT.height, x + width - length];
  const rows = isLabel ? [below, above] : [above, below];
  const corners = [
    ...rows.flatMap((top) => [x, right].map((left) => [left, top])),
    [x + width, y],
    [x - length, y],
    [x, bottom],
    [x, bottom - TEXT.height],
  ];
  return corners.map(([left, top]) => [
    clamp(left, room[0] - length),
    clamp(top, room[1] - TEXT.height),
    length,
    TEXT.height,
  ]);
}

function sharedArea(one, other) {
  const shared = (axis) =>
    Math.min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]) -
    Math.max(one[axis], other[axis]);
  return Math.floor(Math.max(shared(0), 0) * Math.max(shared(1), 0));
}

/** Dim all of the image but the box of one mark. */
export function drawSpotlight({ frame }, { shape: { box } }) {
  const outline = ([x, y, width, height]) => `M${x} ${y}h${width}v${height}h${-width}z`;
  return svg("path", { class: "spotlight", d: outline([0, 0, ...frame]) + outline(box) });
}

/** The region of this aspect that holds the whole image. */
export function wholeRegion({ frame: [width, height] }, aspect) {
  const across = Math.max(width, height * aspect);
  return [(width - across) / 2, (height - across / aspect) / 2, across, across / aspect];
}

/** The region of this aspect round some marks, with context, and inside the image if it can be. */
export function cropRegion(scene, marks, aspect, context = CONTEXT) {
  const spans = [0, 1].map((axis) => {
    const inside = (value) => clamp(value, scene.frame[axis]);
    const low = Math.min(...marks.map(({ shape: { box } }) => inside(box[axis])));
    return [
      low,
      Math.max(...marks.map(({ shape: { box } }) => inside(box[axis] + box[axis + 2]))) - low,
    ];
  });
  const wanted = Math.max(
    spans[0][1] * context,
    spans[1][1] * context * aspect,
    SMALLEST_CROP * Math.min(scene.zoom, 10),
  );
  const across = Math.min(wanted, wholeRegion(scene, aspect)[2]);
  const size = [across, across / aspect];
  const corner = spans.map(([low, length], axis) => {
    const room = scene.frame[axis] - size[axis];
    return room < 0 ? room / 2 : clamp(low + (length - size[axis]) / 2, room);
  });
  return [...corner, ...size];
}

export function meets(one, other) {
  return [0, 1].every(
    (axis) =>
      one[axis] <= other[axis] + other[axis + 2] - 1 && other[axis] <= one[axis] + one[axis + 2],
  );
}

function clamp(value, highest) {
  return Math.max(0, Math.min(value, highest));
}

function shortened(text) {
  return text.length > TEXT.letters ? `${text.slice(0, TEXT.letters - 1)}…` : text;
}
