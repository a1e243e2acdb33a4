// Zoom and pan an SVG with the wheel, one or two pointers, and keys.

const KEY_STEP = 0.15; // of the region
const TAP = 5; // pixels that a pointer may move and still have tapped
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Zoom {
  region = [0, 0, 1, 1];
  whole = [0, 0, 1, 1];
  #pointers = new Map();
  #travel = 0;

  /** `onChange` is called when the region has moved, and `onTap` with the element under a tap. */
  constructor(stage, onChange, onTap) {
    Object.assign(this, { stage, onChange });
    stage.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.scale(Math.exp(-pixels / 400), event.clientX, event.clientY);
    });
    stage.addEventListener("pointerdown", (event) => {
      if (!this.#pointers.size) this.#travel = 0;
      this.#pointers.set(event.pointerId, [event.clientX, event.clientY]);
      stage.setPointerCapture(event.pointerId);
    });
    stage.addEventListener("pointermove", (event) => this.#drag(event));
    stage.addEventListener("pointercancel", (event) => this.#pointers.delete(event.pointerId));
    stage.addEventListener("pointerup", (event) => {
      if (this.#pointers.delete(event.pointerId) && this.#travel < TAP) {
        onTap(document.elementsFromPoint(event.clientX, event.clientY));
      }
    });
    stage.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS)) return;
      event.preventDefault();
      const [right, down] = ARROWS[event.key];
      this.#move(right * KEY_STEP * this.region[2], down * KEY_STEP * this.region[3]);
    });
  }

  show(region) {
    // The middle of the region stays over the image, so that it cannot be lost.
    const corner = [0, 1].map((axis) => {
      const low = this.whole[axis] - region[axis + 2] / 2;
      return Math.max(low, Math.min(region[axis], low + this.whole[axis + 2]));
    });
    this.region = [...corner, ...region.slice(2)];
    this.stage.setAttribute("viewBox", this.region.join(" "));
    this.onChange();
  }

  /** Enlarge by a factor round a point of the screen, by default the middle. */
  scale(factor, clientX, clientY) {
    const bounds = this.stage.getBoundingClientRect();
    const [x, y, width, height] = this.region;
    const across = clientX === undefined ? 0.5 : (clientX - bounds.x) / bounds.width;
    const down = clientY === undefined ? 0.5 : (clientY - bounds.y) / bounds.height;
    const kept = Math.max(20, width / factor) / width;
    if (width * kept >= this.whole[2]) return this.show(this.whole);
    this.show([
      x + width * across * (1 - kept),
      y + height * down * (1 - kept),
      width * kept,
      height * kept,
    ]);
  }

  #move(right, down) {
    const [x, y, ...size] = this.region;
    this.show([x + right, y + down, ...size]);
  }

  #drag({ pointerId, clientX, clientY }) {
    const before = this.#pointers.get(pointerId);
    if (!before) return;
    const other = [...this.#pointers].find(([id]) => id !== pointerId)?.[1];
    this.#pointers.set(pointerId, [clientX, clientY]);
    this.#travel += Math.hypot(clientX - before[0], clientY - before[1]);
    if (other) {
      const gap = ([x, y]) => Math.max(Math.hypot(x - other[0], y - other[1]), 1);
      this.scale(gap([clientX, clientY]) / gap(before), ...other);
    } else {
      const unit = this.region[2] / this.stage.getBoundingClientRect().width;
      this.#move((before[0] - clientX) * unit, (before[1] - clientY) * unit);
    }
  }
}
