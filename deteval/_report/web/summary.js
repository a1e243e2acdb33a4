// What the first screen needs of scripts: a phone's first pictures, and open folds on paper.

import { card } from "deteval/cards.js";
import { byId, fill } from "deteval/dom.js";
import { galleryItems } from "deteval/gallery.js";
import { listsOf } from "deteval/listing.js";
import { defaultSelection } from "deteval/selection.js";
import { View } from "deteval/view.js";

/** Like the rest of the summary, the pictures do not follow the selection. */
export function setUpSummary(data, source) {
  const glance = byId("glance");
  const observer = new ResizeObserver(() => {
    if (!glance.clientWidth) return; // a wide screen hides it, and shows the gallery
    observer.disconnect();
    const view = new View(data, source, defaultSelection(data));
    const length = listsOf(view).isChange ? 2 : 3;
    const links = galleryItems(view, length).items.map((item) => {
      const { anchor } = card(view, item, glance.clientWidth / length);
      anchor.className = "";
      return anchor;
    });
    glance.style.gridTemplateColumns = `repeat(${length}, minmax(0, 1fr))`;
    fill(glance, links);
  });
  observer.observe(glance);
  addEventListener("beforeprint", () => {
    const closed = document.querySelectorAll(".fold:not([open])");
    for (const fold of closed) fold.open = true;
    const close = () => {
      for (const fold of closed) fold.open = false;
    };
    addEventListener("afterprint", close, { once: true });
  });
}
