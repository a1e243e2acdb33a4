// A line chart whose y runs from 0 to 1.

import { html, name, svg } from "deteval/dom.js";

const [LEFT, BOTTOM, WIDTH, HEIGHT] = [44, 228, 344, 220];
const FIFTHS = [0, 0.2, 0.4, 0.6, 0.8, 1];

/** A series has `points`, and may have a `colour`, a `style`, `dots`, and a `label` for the key. */
export function chart({ title, x, y, range = [0, 1], ticks, series, note, scope }) {
  const [low, high] = range;
  const across = (value) => (LEFT + (WIDTH * (value - low)) / (high - low)).toFixed(1);
  const up = (value) => BOTTOM - HEIGHT * value;
  const text = (attributes, words) =>
    svg("text", { "text-anchor": "middle", ...attributes }, words);
  const axes = [
    FIFTHS.map((tick) => [
      svg("path", { class: "grid", d: `M${LEFT} ${up(tick)}h${WIDTH}` }),
      text({ x: LEFT - 7, y: up(tick) + 4, "text-anchor": "end" }, tick),
    ]),
    (ticks ?? FIFTHS.map((share) => low + share * (high - low))).map((tick) =>
      text({ x: across(tick), y: BOTTOM + 18 }, Number(tick.toPrecision(3))),
    ),
    text({ class: "axis", x: LEFT + WIDTH / 2, y: BOTTOM + 38 }, x),
    y && text({ class: "axis", transform: `translate(11 ${up(0.5)}) rotate(-90)` }, y),
  ];
  const lines = series.map(({ points, colour = "var(--ink)", style = "", dots }) => {
    const places = points
      .filter((point) => point.every(Number.isFinite))
      .map(([at, value]) => `${across(at)} ${up(value).toFixed(1)}`);
    const path = (kind, d) =>
      svg("path", { class: `series ${kind}`, style: `stroke:${colour}`, d });
    return (
      places.length > 0 && [
        path(style, `M${places}`),
        dots && path("dots", places.map((place) => `M${place}h0`).join("")),
      ]
    );
  });
  const key = series
    .filter(({ label }) => label)
    .map(({ label, colour = "var(--ink)" }) =>
      html("li", {}, html("i", { style: `color:${colour}` }), name(label)),
    );
  return html(
    "figure",
    {},
    html("figcaption", {}, title),
    svg(
      "svg",
      { class: "chart", viewBox: "0 0 400 272", role: "img", "aria-label": title },
      axes,
      lines,
    ),
    html("ul", { class: "key" }, key),
    html("p", { class: "note" }, note, html("span", { class: "scope" }, name(scope))),
  );
}
