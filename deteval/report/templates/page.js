"use strict";
// Users' text reaches the page only as text nodes.
const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const filter = document.getElementById("class-filter");
const sliders = all(".slider input");
const cuts = sliders.map((slider) => Number(slider.getAttribute("value")));
const KINDS = ["ignored", "hit", "miss", "alarm"]; // from the least to the most important
const MOST_LABELS = 10; // on a small frame
const LABEL_PIXELS = 11;

function sortTable(head) {
  const column = head.cellIndex;
  const order = head.getAttribute("aria-sort");
  const rising = order ? order === "descending" : column === 0;
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", rising ? "ascending" : "descending");
  const body = [...head.closest("table").tBodies].at(-1);
  const rows = [...body.rows].map((row) => {
    const text = row.cells[column].textContent;
    return { row, text, value: parseFloat(text.replaceAll(",", "").replace("−", "-")) };
  });
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  const sign = rising ? 1 : -1;
  rows.sort((a, b) => {
    if (column === 0) return sign * byName(a.text, b.text);
    return isNaN(a.value) - isNaN(b.value) || sign * (a.value - b.value) || 0; // undefined last
  });
  for (const { row } of rows) body.append(row);
}

function add(parent, name, attributes = {}, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return parent.appendChild(element);
}

// What one frame shows at the present class and score. Better detections chose their objects
// first, so dropping the worse ones changes no match.
function marksOf(frame) {
  const { objects, detections } = data.images[frame.dataset.image].marks[frame.dataset.model];
  const cut = cuts[frame.dataset.model];
  const focusObjects = new Set(JSON.parse(frame.dataset.objects));
  const focusDetections = new Set(JSON.parse(frame.dataset.detections));
  const marks = [];
  for (const [row, label, shape, foundAt, counts] of objects) {
    const focus = focusObjects.has(row);
    const found = foundAt !== null && foundAt >= (focus ? (data.minScore ?? -Infinity) : cut);
    if (!found) marks.push({ kind: counts ? "miss" : "ignored", label, shape, focus });
  }
  for (const [row, label, shape, score, error, object] of detections) {
    const finds = focusObjects.has(object);
    const focus = finds ? score >= (data.minScore ?? -Infinity) : focusDetections.has(row);
    if (focus || (!finds && score >= cut)) {
      marks.push({ kind: error < 0 ? "hit" : "alarm", label, shape, score, error, focus });
    }
  }
  const focused = focusObjects.size + focusDetections.size > 0;
  for (const mark of marks) mark.aside = focused && !mark.focus;
  return marks.filter((mark) => filter.value === "" || mark.label === Number(filter.value));
}

function draw(frame, marks, room) {
  const image = data.images[frame.dataset.image];
  const [width, height] = image.frame;
  if (!frame.firstChild) {
    const svg = add(frame, "svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true });
    if (image.picture) {
      add(svg, "image", { href: image.picture, width, height, preserveAspectRatio: "none" });
    } else add(svg, "rect", { class: "blank", width, height });
    add(svg, "svg", { width, height }); // which clips the marks to the picture
  }
  const layer = frame.firstChild.lastChild;
  const em = LABEL_PIXELS * Math.max(width / (room.width || 1), height / (room.height || 1));
  const large = frame.closest(".large") !== null;
  const weight = (mark) => (mark.aside ? 0 : KINDS.indexOf(mark.kind) + 1);
  const taken = [];
  layer.replaceChildren();
  layer.setAttribute("font-size", em);
  // What matters most gets its label first, and is drawn last.
  for (const mark of marks.sort((a, b) => weight(b) - weight(a))) {
    const [x, y, w, h, outline, points] = mark.shape;
    const group = add(layer, "g", { class: `mark ${mark.kind}${mark.aside ? " aside" : ""}` });
    layer.prepend(group);
    const score = mark.score === undefined ? "" : ` ${Number(mark.score.toPrecision(2))}`;
    const name = data.classes[mark.label];
    const what = mark.kind === "alarm" ? `false alarm (${data.errors[mark.error]})` : mark.kind;
    add(group, "title", {}, `${name}${score}: ${what}`);
    const d = outline || `M${x} ${y}h${w}v${h}h${-w}z`;
    if (image.picture) add(group, "path", { class: "halo", d });
    add(group, "path", { class: "shape", d });
    if (points) add(group, "path", { class: "points", d: points });
    const wanted = large || mark.focus || weight(mark) > KINDS.indexOf("miss");
    if (wanted && taken.length < MOST_LABELS * (large ? 5 : 1)) {
      const text = (name.length > 24 ? `${name.slice(0, 23)}…` : name) + score;
      const spot = freeSpot(mark.shape, text.length * 0.62 * em, em, image.frame, taken);
      if (spot) add(group, "text", spot, text);
    }
  }
}

// Above the box or else below it, inside the frame and clear of the labels already placed.
function freeSpot([left, top, , tall], length, em, [width, height], taken) {
  const x = Math.max(0, Math.min(left, width - length));
  for (const wish of [top - 0.35 * em, top + tall + 1.1 * em]) {
    const y = Math.max(em, Math.min(wish, height - 0.3 * em));
    const meets = (other) =>
      Math.abs(other.y - y) < 1.1 * em && other.x < x + length && x < other.x + other.length;
    if (!taken.some(meets)) {
      taken.push({ x, y, length });
      return { x, y };
    }
  }
  return null;
}

function tally(frame, marks) {
  const count = (kind, one, many) => {
    const total = marks.filter((mark) => mark.kind === kind).length;
    return `${total} ${total === 1 ? one : many}`;
  };
  const { omitted } = data.images[frame.dataset.image].marks[frame.dataset.model];
  const parts = [
    count("alarm", "false alarm", "false alarms"),
    count("miss", "miss", "misses"),
    count("hit", "hit", "hits"),
  ];
  return parts.join(", ") + (omitted ? `; ${omitted} more boxes are not in this report` : "");
}

function drawCards() {
  const shown = [];
  for (const cards of all(".cards").filter((each) => !each.closest(".inactive"))) {
    for (const card of cards.children) {
      card.hidden = "only" in card.dataset && card.dataset.only !== filter.value;
      if (card.hidden) continue;
      const frames = all(".frame", card);
      const marks = frames.map(marksOf);
      card.hidden = filter.value !== "" && marks.flat().every((mark) => mark.aside);
      if (!card.hidden) shown.push(...frames.map((frame, at) => [frame, marks[at]]));
      for (const each of all(".tally", card)) each.textContent = tally(frames[0], marks[0]);
    }
    cards.nextElementSibling.hidden = [...cards.children].some((card) => !card.hidden);
  }
  // Every size is read before anything is drawn, so that the page is laid out once.
  const rooms = shown.map(([frame]) => frame.getBoundingClientRect());
  shown.forEach(([frame, marks], at) => draw(frame, marks, rooms[at]));
}

function applyFilter() {
  document.body.classList.toggle("filtered", filter.value !== "");
  for (const each of all("[data-class], [data-mark]")) {
    const chosen = (each.dataset.class ?? each.dataset.mark) === filter.value;
    each.classList.toggle("chosen", chosen);
    if (each.matches("tr[data-class]")) each.hidden = filter.value !== "" && !chosen;
  }
  drawCards();
}

function applyModel() {
  const model = document.querySelector("[name=model]:checked")?.value ?? "0";
  for (const each of all(".model")) each.classList.toggle("inactive", each.dataset.model !== model);
  drawCards();
}

// Keeps the section that is being read in its place while those above it grow or shrink.
function steadily(change) {
  const section = all("section").find((each) => each.getBoundingClientRect().bottom > 120);
  const before = section?.getBoundingClientRect().top;
  change();
  if (section) scrollBy(0, section.getBoundingClientRect().top - before);
}

for (const button of all(".sortable th button")) {
  button.addEventListener("click", () => sortTable(button.parentNode));
}
for (const frame of all(".frame")) {
  frame.addEventListener("click", () => {
    const card = frame.closest("figure");
    const large = card.classList.toggle("large");
    for (const each of all(".frame", card)) each.setAttribute("aria-pressed", large);
    drawCards();
    card.scrollIntoView({ block: "nearest" });
  });
}
sliders.forEach((slider, model) => {
  slider.addEventListener("input", () => {
    const digits = Math.max(0, 3 - Math.floor(Math.log10(slider.max - slider.min)));
    const atStart = slider.valueAsNumber - slider.min < 10 ** -digits;
    cuts[model] = atStart ? Number(slider.min) : Number(slider.valueAsNumber.toFixed(digits));
    slider.closest(".slider").querySelector("output").textContent = cuts[model].toFixed(digits);
    drawCards();
  });
});
filter.addEventListener("change", () => steadily(applyFilter));
for (const radio of all("[name=model]")) radio.addEventListener("change", () => steadily(applyModel));
addEventListener("resize", drawCards);
document.querySelector(".controls").hidden = false;
applyModel();
