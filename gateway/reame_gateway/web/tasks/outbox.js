// Corrections on their way to the gateway, which replies only after a refit. Those made meanwhile go
// together in the next call. Each stays in the browser's storage until it is confirmed, so that
// neither a failure nor a closed tab loses it.

import { send } from "../shared/api.js";
import { taskPath } from "./fields.js";

const RETRY_MS = 3000;
const REPLY_TIMEOUT_MS = 180_000;
const EXAMPLES_PER_CALL = 200;

export class Outbox extends EventTarget {
  #path;
  #prefix;
  #pending = new Map();
  #isSending = false;
  // Why the latest call failed, if it did.
  failure = null;

  constructor(name) {
    super();
    this.#path = `${taskPath(name)}/examples`;
    this.#prefix = `reame-correction ${location.pathname} ${name} `;
    // An entry for each correction, so that two tabs never overwrite each other's.
    for (const key of Object.keys(localStorage).filter((each) => each.startsWith(this.#prefix)).sort()) {
      this.#pending.set(key, JSON.parse(localStorage.getItem(key)));
    }
  }

  get examples() {
    return [...this.#pending.values()];
  }

  add(example) {
    const key = `${this.#prefix}${(performance.timeOrigin + performance.now()).toFixed(1)} ${Math.random()}`;
    this.#pending.set(key, example);
    try {
      localStorage.setItem(key, JSON.stringify(example));
    } catch {
      // The storage is full. The correction is still sent, and closing the tab still warns.
    }
    this.#announce("change");
    this.flush();
  }

  clear() {
    this.#remove([...this.#pending]);
  }

  async flush() {
    if (this.#isSending) return;
    this.#isSending = true;
    while (this.#pending.size) {
      await this.#send([...this.#pending].slice(0, EXAMPLES_PER_CALL));
      this.#announce("change");
      if (this.failure) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
    this.#isSending = false;
  }

  async #send(entries) {
    const examples = entries.map(([, example]) => example);
    try {
      await send("POST", this.#path, { examples }, { timeoutMs: REPLY_TIMEOUT_MS });
      this.failure = null;
      this.#remove(entries);
      this.#announce("saved");
    } catch (error) {
      // One bad example refuses the whole call. It goes back to the person, and the others go again.
      const refused = error.status === 400 && entries[error.param?.match(/^examples\[(\d+)\]/)?.[1]];
      this.failure = refused ? null : error.message;
      if (refused) {
        this.#remove([refused]);
        this.#announce("refused", { ...refused[1], refusal: error.message });
      }
    }
  }

  #remove(entries) {
    for (const [key] of entries) {
      this.#pending.delete(key);
      localStorage.removeItem(key);
    }
  }

  #announce(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }
}
