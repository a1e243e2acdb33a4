// Where the data comes from: the page itself in a report, or else its server.

import { unpack } from "deteval/packing.js";

export const Held = { NOTHING: 0, SHAPE: 1, PICTURE: 2 };
export const NOT_HELD = "This file does not hold the image; deteval view shows all.";
const NO_ANSWER = "The server does not answer. Start deteval view again, and open its new address.";
const CACHED_SCENES = 300;

export function openSource() {
  return document.querySelector("script[data-part]") ? new Embedded() : new Served();
}

class Embedded {
  isServed = false;
  noPicture = "The picture cannot be shown.";
  #scenes = new Map();
  #held = [];

  async part(name) {
    return (await this.#parts(name))[0];
  }

  async prepare(data) {
    this.#held = data.models.map((model) => ({
      objects: new Uint8Array(model.objects.image.length),
      detections: new Uint8Array(model.detections.image.length),
    }));
    for (const scene of (await this.#parts("scenes")).flat()) {
      this.#scenes.set(scene.image, scene);
      scene.models.forEach((sides, model) => {
        for (const side of ["objects", "detections"]) {
          for (const row in sides[side]) this.#held[model][side][row] = this.heldOf(scene.image);
        }
      });
    }
    const pictures = [...this.#scenes.values()].filter((scene) => scene.picture).length;
    this.lacksSomePictures = pictures > 0 && pictures < data.images.length;
  }

  async scene(image) {
    return this.#scenes.get(image) ?? null;
  }

  /** How much there is to show of an image. */
  heldOf(image) {
    const scene = this.#scenes.get(image);
    if (!scene) return Held.NOTHING;
    return scene.picture ? Held.PICTURE : Held.SHAPE;
  }

  /** The same for each row of a model's "objects" or "detections"; null if all is there. */
  held(model, side) {
    return this.#held[model][side];
  }

  #parts(name) {
    const elements = [...document.querySelectorAll(`script[data-part="${name}"]`)];
    return Promise.all(elements.map((element) => unpack(decoded(element.textContent))));
  }
}

class Served {
  isServed = true;
  noPicture = NO_ANSWER;
  #scenes = new Map();

  part(name) {
    return request(`parts/${name}`);
  }

  async prepare() {}

  scene(image) {
    if (this.#scenes.size > CACHED_SCENES) this.#scenes.clear();
    if (!this.#scenes.has(image)) {
      const scene = request(`images/${image}/scene`);
      scene.catch(() => this.#scenes.delete(image));
      this.#scenes.set(image, scene);
    }
    return this.#scenes.get(image);
  }

  heldOf() {
    return Held.PICTURE;
  }

  held() {
    return null;
  }
}

async function request(address) {
  const response = await fetch(address).catch(() => {
    throw new Error(NO_ANSWER);
  });
  if (!response.ok) throw new Error(await response.text());
  return unpack(response.body);
}

function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Blob([bytes]).stream();
}
