// The browser's history. Each entry keeps how far the page was scrolled, and where it came from.

const SETTLED = 400; // milliseconds without scrolling, after which the position is noted

export class Navigation {
  #shown = location.hash;
  #arrival = null;

  /** `follow(address)` draws the page, when the user has gone back or typed an address. */
  constructor(follow) {
    history.scrollRestoration = "manual"; // the browser would scroll before the page is drawn
    addEventListener("hashchange", async () => {
      this.#shown = location.hash;
      const top = history.state?.top;
      await follow(location.hash);
      this.scrollBack(top);
      this.#arrival?.();
    });
    addEventListener("scroll", () => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.#notePosition(), SETTLED);
    });
    addEventListener("beforeunload", () => this.#notePosition());
  }

  /** Unlike setting `location.hash`, this never scrolls. */
  go(address, replaces) {
    const url = location.href.replace(/#.*/, "") + address;
    if (replaces || isSame(address, this.#shown)) history.replaceState(history.state, "", url);
    else {
      this.#notePosition();
      history.pushState({ from: this.#shown }, "", url);
    }
    this.#shown = address;
  }

  cameFrom(address) {
    return history.state?.from !== undefined && isSame(history.state.from, address);
  }

  /** The promise settles when the earlier entry is drawn. */
  back() {
    return new Promise((done) => {
      this.#arrival = done;
      history.back();
    });
  }

  scrollBack(top) {
    if (top !== undefined) scrollTo({ top, behavior: "instant" });
  }

  #notePosition() {
    history.replaceState({ ...history.state, top: scrollY }, "");
  }
}

function isSame(address, other) {
  return (address || "#") === (other || "#");
}
