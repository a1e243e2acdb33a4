// Draw a part of an image with its marks. A region is x, y, width and height in the scene's frame.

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

/** Captions lie whole inside the region, and one that would cover an earlier one is left out. */
export function drawCaptions(view, marks, region, pixelsAcross) {
  const unit = region[2] / pixelsAcross;
  const [width, height] = [pixelsAcross, region[3] / unit];
  const taken = [];
  const captions = marks
    .filter((mark) => meets(mark.shape.box, region))
    .slice(0, 80)
    .map((mark) => {
      const text = captionOf(view, { ...mark, className: shortened(mark.className) });
      const length = ruler.measureText(text).width + 2 * TEXT.margin;
      const [left, top, , tall] = mark.shape.box;
      // A detection's stands above and a label's below, since the two often coincide.
      const y =
        mark.side === "objects"
          ? (top + tall - region[1]) / unit
          : (top - region[1]) / unit - TEXT.height;
      const place = [
        clamp((left - region[0]) / unit, width - length),
        clamp(y, height - TEXT.height),
        length,
        TEXT.height,
      ];
      if (taken.some((other) => meets(place, other))) return null;
      taken.push(place);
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
