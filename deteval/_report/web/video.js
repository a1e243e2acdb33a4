// Step through the frames of a sequence, and through a tracker's identity switches.

import { byId, fill, html, name } from "deteval/dom.js";
import { amount, capitalised, counted, letter } from "deteval/format.js";
import { link } from "deteval/selection.js";
import { Held } from "deteval/source.js";
import { drawFrame } from "deteval/video_frames.js";

const LISTED = 200; // switches at a time
let player = null;

export function showVideo(view) {
  if (!view.data.video) return;
  player ??= new Player(view);
  player.change({ view });
}

class Player {
  #isDrawing = false;
  #isStale = false;

  constructor(view) {
    const { sequences, trackers } = view.data.video;
    this.sequences = sequences;
    this.switches = switchesOf(sequences, trackers);
    // `at` is a place among the sequence's frames, and `chosen` is a switch.
    Object.assign(this, { view, sequence: this.switches[0]?.sequence ?? 0, at: 0, chosen: null });
    this.#listen();
    const options = sequences.map((sequence, at) => {
      const count = this.switches.filter((each) => each.sequence === at).length;
      const more = trackers.some((each) => each?.rules) && ` (${switchCount(count)})`;
      return html("option", {}, sequence.name, more);
    });
    fill(byId("sequence"), options);
    fill(byId("video-summary"), summary(view, this.switches));
    byId("switch-list").hidden = !this.switches.length;
    // A reload keeps the place, unless the file has been written again without it.
    const { sequence, at, chosen } = history.state?.video ?? {};
    const kept = this.switches[chosen]?.sequence === sequence ? this.switches[chosen] : null;
    if (sequences[sequence]?.images.length > at) this.change({ sequence, at, chosen: kept });
    else this.#follow(this.switches[0]);
  }

  change(changes) {
    Object.assign(this, changes);
    this.#showControls();
    this.#showSwitches();
    this.#redraw();
  }

  #listen() {
    const steps = {
      "frame-back": () => this.#step(-1),
      "frame-on": () => this.#step(1),
      "switch-back": () => this.#follow(this.#neighbour(-1)),
      "switch-on": () => this.#follow(this.#neighbour(1)),
    };
    for (const [id, step] of Object.entries(steps)) byId(id).addEventListener("click", step);
    byId("video").addEventListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey || event.target.id === "sequence") return;
      const button = byId("video").querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
      if (!button) return;
      event.preventDefault();
      button.click();
    });
    addEventListener("beforeunload", () => {
      const video = { sequence: this.sequence, at: this.at };
      video.chosen = this.switches.indexOf(this.chosen);
      history.replaceState({ ...history.state, video }, "");
    });
    byId("frame-slider").addEventListener("input", ({ target }) =>
      this.change({ at: target.valueAsNumber }),
    );
    byId("sequence").addEventListener("change", ({ target }) =>
      this.change({ sequence: target.selectedIndex, at: 0, chosen: null }),
    );
  }

  #step(by) {
    if (this.at + by in this.sequences[this.sequence].images) this.change({ at: this.at + by });
  }

  #follow(chosen) {
    if (chosen) this.change({ chosen, sequence: chosen.sequence, at: chosen.places[1] });
  }

  /** The switch before or after the chosen one, or else before or after the frame. */
  #neighbour(by) {
    if (this.chosen) return this.switches[this.switches.indexOf(this.chosen) + by];
    const isLater = (each) => (each.sequence - this.sequence || each.places[1] - this.at) >= 0;
    return by > 0 ? this.switches.find(isLater) : this.switches.findLast((each) => !isLater(each));
  }

  #showControls() {
    const { frames } = this.sequences[this.sequence];
    const text = `Frame ${frames[this.at]} (${amount(this.at + 1)} of ${amount(frames.length)})`;
    byId("sequence").selectedIndex = this.sequence;
    Object.assign(byId("frame-slider"), { max: frames.length - 1, value: this.at });
    byId("frame-slider").setAttribute("aria-valuetext", text);
    fill(byId("frame-number"), text);
    const areAtTheEnd = {
      "frame-back": this.at === 0,
      "frame-on": this.at === frames.length - 1,
      "switch-back": !this.#neighbour(-1),
      "switch-on": !this.#neighbour(1),
    };
    for (const [id, is] of Object.entries(areAtTheEnd)) byId(id).setAttribute("aria-disabled", is);
  }

  /** List the sequence's switches. Of very many, list those round the chosen one. */
  #showSwitches() {
    if (this.listed?.sequence === this.sequence && this.listed.chosen === this.chosen) return;
    this.listed = { sequence: this.sequence, chosen: this.chosen };
    const all = this.switches.filter(({ sequence }) => sequence === this.sequence);
    const start = Math.max(0, Math.min(all.indexOf(this.chosen) - LISTED / 2, all.length - LISTED));
    const rows = all.slice(start, start + LISTED).map((each, at) => this.#row(each, start + at));
    const rest = `${LISTED} of ${amount(all.length)} are listed. Next switch leads to the others.`;
    const note = all.length ? all.length > LISTED && rest : "This sequence has no switch.";
    const list = byId("switches");
    fill(list, rows, note && html("li", { class: "note" }, note));
    const current = list.querySelector('[aria-current="true"]');
    const offset = current ? current.offsetTop - list.scrollTop : 0;
    if (offset < 0 || offset > list.clientHeight - 40) list.scrollTop += offset - 40;
  }

  #row(each, at) {
    const [before, after] = each.places.map((place) => this.sequences[each.sequence].frames[place]);
    const attributes = {
      type: "button",
      "data-key": at,
      "aria-current": String(each === this.chosen),
      onclick: () => this.#follow(each),
    };
    const button = html(
      "button",
      attributes,
      html("b", {}, whose(this.view, each.model), name(`#${each.ids[0]} → #${each.ids[1]}`)),
      ` at frame ${after}`,
      html("small", {}, name(`${each.className} ${each.object}`), `, last matched at ${before}`),
    );
    return html("li", {}, button);
  }

  /** Draw one state at a time, so that a held key shows frames and builds no queue. */
  async #redraw() {
    this.#isStale = true;
    if (this.#isDrawing) return;
    this.#isDrawing = true;
    byId("panes").setAttribute("aria-busy", "true");
    try {
      while (this.#isStale) {
        this.#isStale = false;
        await this.#draw();
      }
    } finally {
      this.#isDrawing = false;
      byId("panes").setAttribute("aria-busy", "false");
    }
  }

  async #draw() {
    const { view, chosen, at } = this;
    const { images } = this.sequences[this.sequence];
    const panes = this.#panes();
    const parent = byId("panes");
    parent.classList.toggle("whole", !chosen);
    const isStacked = getComputedStyle(parent).gridAutoFlow === "row";
    const width = parent.clientWidth / (isStacked ? 1 : panes.length);
    const drawn = await Promise.all(
      panes.map(({ place, model }) => drawFrame(view, images[place], model, width, chosen)),
    );
    const figures = panes.map(({ caption }, pane) =>
      html("figure", {}, drawn[pane].element, caption && html("figcaption", {}, caption)),
    );
    fill(parent, figures);
    const { scene } = drawn.at(-1);
    const isLeftOut = scene && !scene.picture && view.source.lacksSomePictures;
    const problem = scene?.problem ?? (isLeftOut && "its picture was left out of this file");
    const onclick = () => {
      parent.focus();
      this.change({ chosen: null });
    };
    fill(
      byId("frame-note"),
      chosen && [html("button", { type: "button", onclick }, "Whole frame"), " "],
      scene && link(view, { image: images[at] }, {}, "Open this frame to zoom"),
      problem && ` ${capitalised(problem)}.`,
    );
  }

  /** The two sides of the chosen switch, of which the second steps; or else each model's frame. */
  #panes() {
    const { view, chosen, at } = this;
    if (!chosen) {
      const { models } = view.data;
      const captionOf = (model) => models[1] && [whose(view, model), name(models[model].name)];
      return models.map((_, model) => ({ model, place: at, caption: captionOf(model) }));
    }
    const { model, places, ids } = chosen;
    const pane = (place, words) => {
      const frame = `${whose(view, model)}Frame ${this.sequences[this.sequence].frames[place]}`;
      return { model, place, caption: [html("b", {}, frame), name(words)] };
    };
    const steps = counted(Math.abs(at - places[1]), "frame");
    const stepped = `, ${steps} ${at > places[1] ? "after" : "before"} the switch`;
    return [
      pane(places[0], `, the last as #${ids[0]}`),
      pane(at, at === places[1] ? `, the first as #${ids[1]}` : stepped),
    ];
  }
}

/** All trackers' switches in the order of time. `places` are those of their two frames. */
function switchesOf(sequences, trackers) {
  const where = new Map(
    sequences.flatMap(({ images }, sequence) => images.map((image, at) => [image, [sequence, at]])),
  );
  return trackers
    .flatMap((tracker, model) =>
      (tracker?.switches ?? []).map(([, className, object, ids, images]) => {
        const [[sequence, before], [, after]] = images.map((image) => where.get(image));
        return { model, className, object, ids, images, sequence, places: [before, after] };
      }),
    )
    .sort((one, other) => one.sequence - other.sequence || one.places[1] - other.places[1]);
}

function summary(view, switches) {
  const { sequences, trackers } = view.data.video;
  const problems = trackers.map((tracker, model) => {
    const who = trackers.length > 1 ? letter(model) : "The tracker";
    return tracker?.problem && `${who} cannot be scored for its ids. ${tracker.problem} `;
  });
  const rules = [...new Set(trackers.flatMap((tracker) => tracker?.rules ?? []))].join(" and ");
  const scope = rules ? `By the ${rules} rules, on all boxes, whatever their score. ` : null;
  const images = sequences.flatMap((sequence) => sequence.images);
  const best = Math.max(Held.SHAPE, ...new Set(images.map((each) => view.source.heldOf(each))));
  const isHeld = (image) => view.source.heldOf(image) === best;
  const [held, whole] = [images.filter(isHeld), switches.filter((one) => one.images.every(isHeld))];
  const leftOut =
    held.length < images.length &&
    ` This file has the ${best === Held.PICTURE ? "pictures" : "boxes"} of ` +
      `${amount(held.length)} of the ${counted(images.length, "frame")}` +
      (switches.length
        ? `, with both sides of ${amount(whole.length)} of the ${switchCount(switches.length)}.`
        : ".");
  return [scope, problems, "Step with the buttons, the slider, or ← and →.", leftOut];
}

function switchCount(count) {
  return counted(count, "switch", "switches");
}

function whose(view, model) {
  return view.data.models.length > 1 ? `${letter(model)}: ` : "";
}
