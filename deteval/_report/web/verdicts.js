// A reviewer's verdicts, which the browser keeps for as long as the data is the same.

export const Verdict = { LABEL: "wrong label", MODEL: "wrong model" };

export class Verdicts extends EventTarget {
  /** By the id of what was marked: its `verdict`, its place in the data, and its table's `cells`. */
  entries = new Map();
  isStored = true;
  #name;
  #earlier = [];

  constructor(key) {
    super();
    this.#name = `deteval review 1 ${key}`;
    this.#load();
    addEventListener("storage", ({ key }) => key === this.#name && this.#load()); // another tab
  }

  get canUndo() {
    return this.#earlier.length > 0;
  }

  of(id) {
    return this.entries.get(id)?.verdict;
  }

  /** Give a verdict, or take it back if it is the one that stands. */
  toggle(subject, verdict) {
    this.#earlier.push([subject, this.entries.get(subject.id)]);
    this.#set(subject.id, this.of(subject.id) !== verdict && { ...subject, verdict });
  }

  /** Take back the last change, and return what it was about. */
  undo() {
    const [subject, entry] = this.#earlier.pop() ?? [];
    if (subject) this.#set(subject.id, entry);
    return subject;
  }

  #set(id, entry) {
    if (entry) this.entries.set(id, entry);
    else this.entries.delete(id);
    this.#withStorage(() => localStorage.setItem(this.#name, JSON.stringify([...this.entries])));
  }

  #load() {
    this.#withStorage(() => {
      this.entries = new Map(JSON.parse(localStorage.getItem(this.#name)));
    });
  }

  /** A browser may refuse storage, or have no room. The verdicts then last until a reload. */
  #withStorage(use) {
    try {
      use();
      this.isStored = true;
    } catch {
      this.isStored = false;
    }
    this.dispatchEvent(new Event("change"));
  }
}
