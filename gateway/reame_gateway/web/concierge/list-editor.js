// A text box for one of a concierge's lists, `facts` or `origins`. What is typed survives a change
// made elsewhere, and saving never undoes one.

import { warnBeforeLeaving } from "../shared/dom.js";

export class ListEditor {
  #box;
  #concierge;
  #field;
  // The stored list that the typing began from.
  #base = [];

  constructor(box, concierge, field) {
    this.#box = box;
    this.#concierge = concierge;
    this.#field = field;
    concierge.addEventListener("change", () => this.#merge(concierge[field]));
    warnBeforeLeaving(() => this.isEdited);
  }

  get lines() {
    return [...new Set(this.#box.value.split("\n").map((line) => line.trim()).filter(Boolean))];
  }

  set lines(lines) {
    this.#box.value = [...new Set(lines)].join("\n");
    this.#box.dispatchEvent(new Event("input"));
  }

  get isEdited() {
    return this.lines.join("\n") !== this.#base.join("\n");
  }

  revert() {
    this.lines = this.#base;
  }

  async save() {
    const base = this.#base.join("\n");
    await this.#concierge.load();
    if (this.#base.join("\n") !== base) {
      throw new Error("This was changed elsewhere meanwhile. Both changes are now shown: check them, and save again.");
    }
    const [before, sent] = [this.#base, this.lines];
    // The gateway may tidy the lines, and its version then replaces those that were sent.
    this.#base = sent;
    await this.#concierge.put({ [this.#field]: sent }).catch((error) => {
      this.#base = before;
      throw error;
    });
    this.#box.dispatchEvent(new Event("input"));
  }

  #merge(stored) {
    if (stored.join("\n") === this.#base.join("\n")) return;
    const [before, now, wasEdited] = [new Set(this.#base), new Set(stored), this.isEdited];
    const kept = this.lines.filter((line) => now.has(line) || !before.has(line));
    this.#base = stored;
    this.lines = wasEdited ? [...kept, ...stored.filter((line) => !before.has(line))] : stored;
  }
}
