// One frame of a sequence: the whole of it with its track ids, or a crop round a switch.

import { html, svg } from "deteval/dom.js";
import {
  cropRegion,
  drawCaptions,
  drawMarks,
  drawPicture,
  meets,
  wholeRegion,
} from "deteval/drawing.js";
import { marksOf } from "deteval/marks.js";

const CONTEXT = 2.2; // a crop's side over that of its object
const TALLEST = 0.55; // of the window
const LEFT_OUT = "This frame was left out to keep the file small.";

/**
 * Draw an image for one model, `width` pixels wide. With a switch as `followed`, it is cropped to
 * that object. Gives the element, once its picture has loaded, and the scene.
 */
export async function drawFrame(view, image, model, width, followed) {
  const scene = await view.source.scene(image);
  const shape = followed ? 1 : (scene?.frame[0] ?? 16) / (scene?.frame[1] ?? 9);
  const aspect = Math.max(shape, width / (TALLEST * innerHeight));
  const element = html("span", { class: "frame", style: `aspect-ratio:${aspect}` });
  if (!scene) {
    element.append(html("p", {}, LEFT_OUT));
    return { element };
  }
  const marks = trackMarks(view, scene, model);
  const chosen = followed ? marksOfSwitch(marks, followed, image) : [];
  const shown = marks.filter((mark) => isShown(view, mark) && !chosen.includes(mark));
  const region = chosen.length
    ? cropRegion(scene, chosen, aspect, CONTEXT)
    : wholeRegion(scene, aspect);
  const all = [...chosen, ...shown.filter((mark) => meets(mark.shape.box, region))];
  const isStrong = (mark) => (chosen.length ? chosen.includes(mark) : isMain(mark));
  // A pair of marks always gets its captions, so a third is captioned apart.
  const named = chosen.length ? [chosen.slice(0, -2), chosen.slice(-2)] : [all.filter(isMain)];
  const drawing = svg(
    "svg",
    { viewBox: region.join(" "), "aria-hidden": "true" },
    drawPicture(scene),
    drawMarks(scene, all, isStrong),
    named.map((some) => drawCaptions(view, some, region, width)),
  );
  element.append(drawing);
  // Without the wait, each step would flash a blank frame. A failure leaves one.
  await Promise.allSettled([drawing.querySelector("image")?.decode?.()]);
  return { element, scene };
}

/** The marks as elsewhere, detections first, each with a `caption` that has its id if it has one. */
function trackMarks(view, scene, model) {
  const unscored = (scene.models[model].unscored ?? []).map((shape, at) => ({
    key: `unscored-${at}`,
    side: "detections",
    tone: "ignored",
    className: "",
    shape,
  }));
  const marks = [...unscored, ...marksOf(view, scene, model)];
  for (const mark of marks.filter(({ shape }) => shape.track)) {
    const words = [view.data.classes.length > 1 && mark.className, `#${mark.shape.track}`];
    mark.caption = [mark.side === "objects" && "label", ...words].filter(Boolean).join(" ");
  }
  return marks.sort((one, other) => (one.side === "objects") - (other.side === "objects"));
}

/** Every box of a tracker counts, whatever its score. */
function isShown(view, mark) {
  const isChosen = mark.label === undefined || view.isChosen[mark.label];
  return isChosen && (mark.tone !== "below" || mark.shape.track);
}

/** A label that was found is drawn faintly, unless it alone has an id. */
function isMain({ side, tone, shape, partner }) {
  if (side === "detections") return true;
  return tone === "miss" || (tone === "found" && shape.track && !partner?.shape.track);
}

/** The boxes with either id, and the object. An id may occur once in each class. */
function marksOfSwitch(marks, { className, object, ids, images }, image) {
  const find = (side, id) => {
    const same = marks.filter((mark) => mark.side === side && mark.shape.track === id);
    return same.find((mark) => mark.className.toLowerCase() === className.toLowerCase()) ?? same[0];
  };
  const label = find("objects", object);
  const match = images.includes(image) && find("detections", ids[images.indexOf(image)]);
  // Tracking has matched these two, although a detector's rules may pair them otherwise.
  if (match) match.tone = "hit";
  if (match && label) label.tone = "found";
  const isNear = (box) => box && (!label || meets(box.shape.box, label.shape.box));
  return [...ids.map((id) => find("detections", id)).filter(isNear), label].filter(Boolean);
}
