// The opened image: it zooms and pans, and lists its marks with the reason for each.

import { byId, fill, html, name, svg } from "deteval/dom.js";
import {
  cropRegion,
  drawCaptions,
  drawMarks,
  drawPicture,
  drawSpotlight,
  MOST_MARKS,
  meets,
  wholeRegion,
} from "deteval/drawing.js";
import { amount, capitalised } from "deteval/format.js";
import { placeInList, titleOf } from "deteval/gallery.js";
import { captionOf, explain, marksOf } from "deteval/marks.js";
import { verdictButtons, withVerdict } from "deteval/review.js";
import { ownerOf } from "deteval/selection.js";
import { NOT_HELD } from "deteval/source.js";
import { Zoom } from "deteval/zoom.js";

const ORDER = ["alarm", "miss", "hit", "found", "ignored", "below"];
const LISTED = 200;
const CONTEXT = 4;

function isError(mark) {
  return mark.tone === "alarm" || mark.tone === "miss";
}

export class Viewer {
  #dialog = byId("viewer");
  #layers = { picture: svg("g", {}), marks: svg("g", {}), captions: svg("g", {}) };
  #marks = [];
  #scene = null;
  #model = 0;
  #partners = new Set();
  #isTap = false;
  #problem = null;

  /** `select(changes, replaces)` changes the selection, and `onClose` leaves the image. */
  constructor(select, onClose) {
    this.select = select;
    const stage = byId("stage");
    stage.append(...Object.values(this.#layers));
    this.zoom = new Zoom(
      stage,
      () => this.#followZoom(),
      (elements) => this.#tap(elements),
    );
    const actions = {
      "zoom-in": () => this.zoom.scale(1.6),
      "zoom-out": () => this.zoom.scale(1 / 1.6),
      "zoom-fit": () => this.zoom.show(this.zoom.whole),
      previous: () => this.#step(-1),
      next: () => this.#step(1),
      close: () => this.#dialog.close(),
    };
    this.keys = {
      "+": actions["zoom-in"],
      "=": actions["zoom-in"],
      "-": actions["zoom-out"],
      0: actions["zoom-fit"],
      p: actions.previous,
      n: actions.next,
    };
    for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
    const showLostPicture = () => fill(byId("viewer-note"), this.view.source.noPicture);
    stage.addEventListener("error", showLostPicture, true);
    this.#dialog.addEventListener("close", () => {
      if (!this.#dialog.open && this.view.selection.image >= 0) onClose();
    });
    byId("toggles").addEventListener("change", () => this.#draw());
    byId("viewer-models").addEventListener("change", ({ target }) => {
      this.#model = Number(target.value);
      this.#draw();
    });
    new ResizeObserver(() => this.#scene && this.#dialog.open && this.#frame()).observe(stage);
  }

  async show(view) {
    this.view = view;
    const { image, focus, model } = view.selection;
    if (image < 0) {
      this.#scene = null;
      return this.#dialog.close();
    }
    let problem = NOT_HELD;
    const scene = await view.source.scene(image).catch(({ message }) => {
      problem = message;
      return null;
    });
    if (this.view !== view) return;
    this.#problem = scene ? scene.problem : problem.replace(/\.$/, "");
    const keepsRegion = scene === this.#scene && this.#isTap;
    [this.#scene, this.#isTap] = [scene, false];
    const owner = ownerOf(view.data, focus);
    if (!keepsRegion) this.#model = owner < 0 ? model : owner;
    if (!this.#dialog.open) this.#dialog.showModal();
    fill(byId("viewer-title"), name(view.data.images[image]));
    byId("viewer-title").title = view.data.images[image];
    this.#showPlace();
    for (const input of byId("viewer-models").querySelectorAll("input")) {
      input.checked = Number(input.value) === this.#model;
    }
    fill(this.#layers.picture, scene && drawPicture(scene, true));
    this.#draw();
    if (scene && !keepsRegion) this.#frame();
  }

  /** The buttons at the ends are not disabled, for a disabled one would lose the focus. */
  #showPlace(end = "") {
    const { at, drawable } = placeInList(this.view);
    const place = at < 0 ? "Not in the list" : `${amount(at + 1)} of ${amount(drawable)}`;
    fill(byId("place"), html("b", {}, place), html("small", {}, end || titleOf(this.view)));
    byId("previous").setAttribute("aria-disabled", at <= 0);
    byId("next").setAttribute("aria-disabled", at + 1 >= drawable);
  }

  #frame() {
    const { width, height } = this.zoom.stage.getBoundingClientRect();
    const aspect = width / height || 1;
    const chosen = this.#chosen();
    this.zoom.whole = wholeRegion(this.#scene, aspect);
    this.zoom.show(
      chosen.length ? cropRegion(this.#scene, chosen, aspect, CONTEXT) : this.zoom.whole,
    );
  }

  /** The mark in focus and its partner. */
  #chosen(marks = this.#marks) {
    const mark = marks.find(({ key }) => key === this.view.selection.focus);
    return [mark, mark?.partner].filter((each) => each && marks.includes(each));
  }

  #draw() {
    const { view } = this;
    const all = this.#scene ? marksOf(view, this.#scene, this.#model) : [];
    const chosen = this.#chosen(all);
    const errors = all.filter((mark) => isError(mark) && view.isChosen[mark.label]);
    this.#partners = new Set(errors.map((mark) => mark.partner));
    const isOn = (id) => byId(`show-${id}`).checked;
    const isShown = (mark) =>
      isOn(mark.side) && (mark.tone !== "below" || isOn("below") || chosen.includes(mark));
    const rank = (mark) => (this.#isOfInterest(mark) ? 0 : ORDER.length) + ORDER.indexOf(mark.tone);
    this.#marks = all.filter(isShown).sort((one, other) => rank(one) - rank(other));
    this.#drawMarks();
    this.#followZoom();
    const listed = [...new Set([...this.#marks.slice(0, LISTED), ...this.#chosen()])];
    fill(
      byId("marks"),
      listed.map((mark) => this.#entry(mark)),
    );
    byId("marks").querySelector("[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    fill(
      byId("viewer-verdicts"),
      chosen.length
        ? verdictButtons(view, this.#scene, chosen[0])
        : html("span", { class: "note" }, all.length > 0 && "Choose a box or a row to mark it."),
    );
    const notes = [
      this.#scene && view.describe("model"),
      this.#problem,
      this.#marks.length > LISTED &&
        `the first ${LISTED} of ${amount(this.#marks.length)} marks are listed`,
      this.#marks.length > MOST_MARKS &&
        `up to ${amount(MOST_MARKS)} are drawn at a time, so zoom in`,
      this.#scene?.models[this.#model].omitted && "this file leaves out some of its marks",
    ];
    fill(byId("viewer-note"), name(`${notes.filter(Boolean).map(capitalised).join(". ")}.`));
  }

  /** With a class chosen, a label of another class still shows under its false alarm. */
  #isOfInterest(mark) {
    return this.view.isChosen[mark.label] || this.#partners.has(mark);
  }

  #inOrder() {
    const chosen = this.#chosen();
    const isStrong = (mark) => (chosen.length ? chosen.includes(mark) : this.#isOfInterest(mark));
    return { marks: [...new Set([...chosen, ...this.#marks])], isStrong };
  }

  #drawMarks() {
    const { marks, isStrong } = this.#inOrder();
    const isCrowded = marks.length > MOST_MARKS;
    const inSight = isCrowded
      ? marks.filter((mark) => meets(mark.shape.box, this.zoom.region))
      : marks;
    const [chosen] = this.#chosen();
    fill(
      this.#layers.marks,
      chosen && drawSpotlight(this.#scene, chosen),
      drawMarks(this.#scene, inSight, isStrong),
    );
  }

  #followZoom() {
    const { marks, isStrong } = this.#inOrder();
    const hasDetections = byId("show-detections").checked;
    // A found label has the caption of its hit, unless more is asked of it.
    const isImplied = (mark) => mark.tone === "found" && hasDetections && !this.#partners.has(mark);
    const hasChosen = this.#chosen().length > 0;
    const isAside = (mark) => mark.tone === "ignored" && !hasChosen;
    const isNamed = (mark) => isStrong(mark) && !isImplied(mark) && !isAside(mark);
    const width = this.zoom.stage.getBoundingClientRect().width || 1;
    const named = byId("show-captions").checked ? marks.filter(isNamed) : [];
    fill(this.#layers.captions, drawCaptions(this.view, named, this.zoom.region, width));
    if (marks.length > MOST_MARKS) {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.#drawMarks(), 150);
    }
  }

  #entry(mark) {
    const { kind, detail } = explain(this.view, mark);
    const isCurrent = mark.key === this.view.selection.focus;
    const onclick = () => this.select({ focus: isCurrent ? "" : mark.key }, true);
    const attributes = {
      type: "button",
      onclick,
      "data-key": mark.key,
      "aria-current": String(isCurrent),
    };
    const words = [
      html("strong", {}, name(captionOf(this.view, mark))),
      html("b", { class: mark.tone }, kind),
      html("span", {}, name(detail)),
    ];
    const button = html("button", { ...attributes, class: `words ${mark.side}` }, words);
    return html("li", {}, withVerdict(this.view, this.#scene, mark, button));
  }

  /** Choose the smallest mark under a tap, or none. */
  #tap(elements) {
    const keys = new Set(elements.map((element) => element.closest("[data-mark]")?.dataset.mark));
    const area = ({ shape: { box } }) => box[2] * box[3];
    const [mark] = this.#marks
      .filter(({ key }) => keys.has(key))
      .sort((one, other) => area(one) - area(other));
    const focus = mark && mark.key !== this.view.selection.focus ? mark.key : "";
    this.#isTap = focus !== this.view.selection.focus;
    this.select({ focus }, true);
  }

  #step(direction) {
    const { at, items } = placeInList(this.view);
    const next = items[at + direction];
    if (next) this.select({ image: next.image, focus: next.focus, item: next.item }, true);
    else this.#showPlace(direction > 0 ? "This is the last" : "This is the first");
  }
}
