// The open concierge, as the gateway last described it. It announces each new description.

import { get, send } from "../shared/api.js";

export class Concierge extends EventTarget {
  facts = [];
  origins = [];
  links = [];
  warning = "";

  constructor(name) {
    super();
    this.name = name;
  }

  get path() {
    return `v1/concierge/${encodeURIComponent(this.name)}`;
  }

  // One that has not been saved yet does not exist, and stays empty.
  async load() {
    try {
      this.#take(await get(this.path));
    } catch (error) {
      if (error.status !== 404) throw error;
    }
  }

  async put(fields) {
    this.#take(await send("PUT", this.path, fields));
  }

  // A line that the sheet lacks is added to it. Null dismisses the question.
  async link(question, line) {
    this.#take(await send("POST", `${this.path}/links`, { question, line }));
  }

  // The owner's own questions do not go on the unanswered list.
  ask(question) {
    return send("POST", `${this.path}/ask`, { question }, { headers: { "Cache-Control": "no-store" } });
  }

  #take({ facts, origins, links, warning = "" }) {
    Object.assign(this, { facts, origins, links, warning });
    this.dispatchEvent(new Event("change"));
  }
}
