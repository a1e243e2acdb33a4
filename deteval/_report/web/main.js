// Load the data, and draw the page whenever the selection changes.

import { resolveTwins } from "deteval/changes.js";
import { showCharts } from "deteval/charts.js";
import { showConfusion } from "deteval/confusion.js";
import { setUpControls, showControls } from "deteval/controls.js";
import { byId, fill } from "deteval/dom.js";
import { cardCount, focusCard, placeInList, showGallery, titleOf } from "deteval/gallery.js";
import { setUpKeys } from "deteval/keys.js";
import { Navigation } from "deteval/navigation.js";
import { addLayers } from "deteval/outcomes.js";
import { showFigures, showKinds, showMmap } from "deteval/overview.js";
import { setUpReview, showReview } from "deteval/review.js";
import { addressOf, CLOSED, changed, parse } from "deteval/selection.js";
import { openSource } from "deteval/source.js";
import { setUpSummary } from "deteval/summary.js";
import { showClasses, showGroups } from "deteval/tables.js";
import { Verdicts } from "deteval/verdicts.js";
import { showVideo } from "deteval/video.js";
import { computeAhead, View } from "deteval/view.js";
import { Viewer } from "deteval/viewer.js";
import { filterWholeSet, insertSlots } from "deteval/whole_set.js";

const PAUSE = 20; // milliseconds, in which a newer selection may make the rest needless
const MOST_CARDS = 1000; // that closing an image may bring up
const ALWAYS_IN_SIGHT = [showControls, showReview, showFigures];

class Page {
  #drawn = null;
  #drawing = null;
  #isSliding = false;

  constructor(data, source) {
    Object.assign(this, { data, source });
    const preview = (changes) => {
      cancelAnimationFrame(this.frame);
      this.frame = requestAnimationFrame(() => this.#show(changed(this.selection, changes)));
    };
    this.navigation = new Navigation((address) => this.follow(address));
    this.viewer = new Viewer(this.select, () => this.#closeImage());
    setUpControls(data, () => this.selection, this.select, preview);
    setUpReview(this);
    setUpKeys(this);
    addEventListener("click", (event) => this.#followLink(event));
    addEventListener("beforeprint", () => this.#prepareToPrint(true));
    addEventListener("afterprint", () => this.#prepareToPrint(false));
  }

  /** Change the selection. A run of changes to the score is one step of the history. */
  select = (changes, replaces = false) => {
    const isOfScore = "score" in changes;
    const address = addressOf(this.data, changed(this.selection, changes));
    const drawn = this.#go(address, replaces || (isOfScore && this.#isSliding), "kind" in changes);
    this.#isSliding = isOfScore;
    return drawn;
  };

  /** Show the selection that an address names. */
  follow(address = location.hash) {
    const { selection, unknown } = parse(this.data, address);
    cancelAnimationFrame(this.frame);
    alertWith(
      unknown.length > 0 && `The address names what this set does not have: ${unknown.join(", ")}.`,
    );
    this.selection = selection;
    this.#isSliding = false;
    return this.#show(selection);
  }

  #go(address, replaces, reveals) {
    this.navigation.go(address, replaces);
    if (reveals) revealGallery(); // first, since what is in sight is drawn first
    return this.follow(address);
  }

  /** Undo the step of the history that opened the image, and return to its card. */
  async #closeImage() {
    const { at } = placeInList(this.view);
    const isBeyond = at >= cardCount(this.view) && at < MOST_CARDS;
    const changes = { ...CLOSED, ...(isBeyond && { shown: at + this.data.pageLength }) };
    document.body.setAttribute("aria-busy", "true");
    if (this.navigation.cameFrom(addressOf(this.data, changed(this.selection, changes))))
      await this.navigation.back();
    else await this.select(changes, true);
    focusCard(at);
  }

  #followLink(event) {
    const anchor = event.target.closest?.('a[href^="#"]');
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const reveals = anchor.hasAttribute("data-reveal");
    this.#go(anchor.getAttribute("href"), false, reveals);
    if (!reveals) return;
    // On a link, Firefox counts Enter as one click, though of no pointer.
    const isByKey = event.detail === 0 || event.pointerType === "";
    if (isByKey && byId("cards").children.length) focusCard(0);
    else if (!byId("kinds").contains(document.activeElement))
      byId("gallery-title").focus({ preventScroll: true });
  }

  /** The body is busy until all is drawn. Opening an image leaves the rest as it is. */
  async #show(selection) {
    const view = new View(this.data, this.source, selection);
    this.view = view;
    document.body.setAttribute("aria-busy", "true");
    if (view.isWaiting) return;
    const key = JSON.stringify([{ ...selection, ...CLOSED }, view.hasLayers]);
    if (key !== this.#drawn) {
      this.#drawn = key;
      this.#drawing = this.#draw(view, key);
    }
    await Promise.all([this.#drawing, this.viewer.show(view)]);
    if (this.view === view && view.hasLayers) document.body.setAttribute("aria-busy", "false");
  }

  /** What is in sight is drawn first, and the rest once that is on the screen. */
  async #draw(view, key) {
    const parts = Object.entries({
      explorer: () => {
        showKinds(view);
        return showGallery(view, this.select);
      },
      video: showVideo,
      "two-models": filterWholeSet,
      classes: showClasses,
      groups: showGroups,
      confusion: showConfusion,
      curves: showCharts,
      "whole-set": filterWholeSet,
    });
    const [drawn, later] = [[], [showMmap]];
    for (const [id, show] of parts) {
      // A part that grows may push the next ones out of sight, so each is asked in its turn.
      if (isInSight(id)) drawn.push(show(view));
      else later.push(show);
    }
    for (const show of ALWAYS_IN_SIGHT) show(view);
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done, PAUSE)));
    if (key === this.#drawn) drawn.push(...later.map((show) => show(view)));
    await Promise.all(drawn);
  }

  /** On paper, the tables are whole, and each sheet names the selection. */
  #prepareToPrint(isPrinting) {
    for (const id of ["class-table", "group-table"]) byId(id).redraw?.({ isPrinting });
    const words = `${titleOf(this.view)} · ${this.view.describe()}`.replace(/\p{Cc}/gu, " ");
    document.documentElement.style.setProperty("--selection", JSON.stringify(words));
  }
}

function isInSight(id) {
  const { top, bottom } = byId(id)?.getBoundingClientRect() ?? {};
  return top < innerHeight && bottom > 0;
}

function revealGallery() {
  const title = byId("gallery-title");
  const { top } = title.getBoundingClientRect();
  if (top < document.querySelector(".dock").offsetHeight || top > innerHeight - 200)
    title.scrollIntoView();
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
  data.verdicts = new Verdicts(data.review.storage);
  const top = history.state?.top; // of the page before it was reloaded
  const page = new Page(data, source);
  document.body.classList.add("live");
  setUpSummary(data, source);
  const layers = source.part("layers");
  if (source.isServed) page.follow();
  (await layers).forEach((each, at) => {
    addLayers(data.models[at], each, data.images.length);
  });
  const drawn = page.follow();
  if (source.isServed) {
    insertSlots(await source.part("slots"));
    filterWholeSet(page.view);
  }
  await drawn;
  if (scrollY === 0) page.navigation.scrollBack(top);
  await computeAhead(page.view);
}

addEventListener("unhandledrejection", ({ reason }) => alertWith(reason.message));
start();
