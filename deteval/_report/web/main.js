// Load the data, and draw the page whenever the selection changes.

import { resolveTwins } from "deteval/changes.js";
import { showCharts } from "deteval/charts.js";
import { showConfusion } from "deteval/confusion.js";
import { setUpControls, showControls } from "deteval/controls.js";
import { byId, fill } from "deteval/dom.js";
import { showGallery, titleOf } from "deteval/gallery.js";
import { addLayers } from "deteval/outcomes.js";
import { showFigures, showKinds } from "deteval/overview.js";
import { addressOf, parse } from "deteval/selection.js";
import { openSource } from "deteval/source.js";
import { showClasses, showGroups } from "deteval/tables.js";
import { showVideo } from "deteval/video.js";
import { View } from "deteval/view.js";
import { Viewer } from "deteval/viewer.js";
import { filterWholeSet, insertSlots } from "deteval/whole_set.js";

const PAUSE = 20; // milliseconds, in which a newer selection may make the rest needless
const AT_THE_TOP = [showControls, showFigures, showKinds];
const FURTHER_DOWN = [showVideo, showClasses, showGroups, showConfusion, showCharts, filterWholeSet];

class Page {
  #drawn = null;
  #drawing = null;
  #followed = null;

  constructor(data, source) {
    Object.assign(this, { data, source });
    const select = (changes, replaces) =>
      this.#go(addressOf(data, { ...this.selection, ...changes }), replaces);
    const preview = (changes) => {
      cancelAnimationFrame(this.frame);
      this.frame = requestAnimationFrame(() => this.#show({ ...this.selection, ...changes }));
    };
    this.viewer = new Viewer(select);
    setUpControls(data, () => this.selection, select, preview);
    addEventListener("hashchange", () => location.hash !== this.#followed && this.follow());
    addEventListener("click", (event) => this.#followLink(event));
    addEventListener("beforeprint", () => this.#prepareToPrint(true));
    addEventListener("afterprint", () => this.#prepareToPrint(false));
  }

  /** Show the selection that the address names. */
  follow() {
    const { selection, unknown } = parse(this.data, location.hash);
    cancelAnimationFrame(this.frame);
    alertWith(
      unknown.length > 0 && `The address names what this set does not have: ${unknown.join(", ")}.`,
    );
    this.selection = selection;
    this.#followed = location.hash;
    return this.#show(selection);
  }

  #go(address, replaces = false) {
    if (replaces) location.replace(location.href.replace(/#.*/, "") + address);
    else location.hash = address;
    this.follow();
  }

  #followLink(event) {
    const anchor = event.target.closest?.('a[href^="#"]');
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const isOfKinds = byId("kinds").contains(anchor); // from which one may go on to the next
    this.#go(anchor.getAttribute("href"));
    if (!anchor.hasAttribute("data-reveal")) return;
    const title = byId("gallery-title");
    const { top } = title.getBoundingClientRect();
    if (top < 60 || top > innerHeight - 200) title.scrollIntoView();
    if (!isOfKinds) title.focus({ preventScroll: true });
  }

  /** The body is busy until all is drawn. Opening an image leaves the rest as it is. */
  async #show(selection) {
    const view = new View(this.data, this.source, selection);
    this.view = view;
    document.body.setAttribute("aria-busy", "true");
    if (view.isWaiting) return;
    const key = JSON.stringify([{ ...selection, image: 0, focus: 0 }, view.hasLayers]);
    if (key !== this.#drawn) {
      this.#drawn = key;
      this.#drawing = this.#draw(view, key);
    }
    await Promise.all([this.#drawing, this.viewer.show(view)]);
    if (this.view === view && view.hasLayers) document.body.setAttribute("aria-busy", "false");
  }

  /** What is in sight is drawn first, and the rest once that is on the screen. */
  async #draw(view, key) {
    const isScrolled = byId("explorer").getBoundingClientRect().bottom < innerHeight / 2;
    const cards = showGallery(view);
    for (const show of AT_THE_TOP) show(view);
    if (!isScrolled)
      await new Promise((done) => requestAnimationFrame(() => setTimeout(done, PAUSE)));
    if (key === this.#drawn) for (const show of FURTHER_DOWN) show(view);
    await cards;
  }

  /** On paper, the tables are whole, and each sheet names the selection. */
  #prepareToPrint(isPrinting) {
    for (const id of ["class-table", "group-table"]) byId(id).redraw?.({ isPrinting });
    const words = `${titleOf(this.view)} · ${this.view.describe()}`.replace(/\p{Cc}/gu, " ");
    document.documentElement.style.setProperty("--selection", JSON.stringify(words));
  }
}

function alertWith(message) {
  byId("alert").hidden = !message;
  fill(byId("alert"), message);
}

async function start() {
  const source = openSource();
  const data = await source.part("core");
  if (data.twins) resolveTwins(data);
  await source.prepare(data);
  const page = new Page(data, source);
  document.body.classList.add("live");
  const layers = source.part("layers");
  if (source.isServed) page.follow();
  (await layers).forEach((each, at) => {
    addLayers(data.models[at], each, data.images.length);
  });
  page.follow();
  if (source.isServed) {
    insertSlots(await source.part("slots"));
    filterWholeSet(page.view);
  }
}

addEventListener("unhandledrejection", ({ reason }) => alertWith(reason.message));
start();
