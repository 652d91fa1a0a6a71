// Sends a visitor's questions to the concierge, and shows its replies. All text is shown as text.

// Longer than the gateway lets its models take by default.
const REPLY_TIMEOUT_MS = 30_000;

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

class Conversation {
  #base;
  #words;
  #input;
  // The latest question that got a reply, which the next may follow up.
  #previous;

  constructor(base, words, input) {
    this.#base = base;
    this.#words = words;
    this.#input = input;
    this.log = element("div", { class: "log", role: "log", tabindex: 0, "aria-label": words.title });
  }

  warm() {
    this.#post("warm", {});
  }

  ask(question) {
    const reply = element("div", { class: "reply" });
    this.log.append(element("p", { class: "question", dir: "auto" }, question), reply);
    this.#answer(question, this.#previous, reply);
  }

  // Gives `found`, or as `failure` the name of the words that say what went wrong.
  async #post(action, body) {
    const giveUp = new AbortController();
    const timer = setTimeout(() => giveUp.abort(), REPLY_TIMEOUT_MS);
    try {
      // As plain text and without cookies, a browser sends it with no preflight.
      const request = { method: "POST", body: JSON.stringify(body), credentials: "omit", signal: giveUp.signal };
      const response = await fetch(new URL(action, this.#base), request);
      if (response.ok) return { found: await response.json() };
      if (response.status === 429) return { failure: "limited" };
      return { failure: [401, 403].includes(response.status) ? "notAllowed" : "failed" };
    } catch {
      return { failure: "failed" };
    } finally {
      clearTimeout(timer);
    }
  }

  async #answer(question, previous, reply) {
    this.#show(reply, [element("p", { class: "aside" }, this.#words.waiting)]);
    const { found, failure } = await this.#post("ask", { question, previous });
    if (found) {
      this.#previous = question;
      return this.#show(reply, this.#lines(question, found));
    }
    const notice = element("p", {}, this.#words[failure]);
    if (failure === "notAllowed") return this.#show(reply, [notice]);
    const retry = element("button", { class: "retry" }, this.#words.retry);
    retry.addEventListener("click", () => {
      if (this.#input.value === question) this.#input.value = "";
      this.#input.focus();
      this.#answer(question, previous, reply);
    });
    this.#input.value ||= question;
    this.#show(reply, [notice, retry]);
  }

  #lines(question, { status, facts, closest = [], more = 0 }) {
    const words = this.#words;
    if (status === "not_found") {
      const advice = element("p", { class: closest.length ? "aside" : "" }, words.notFound);
      if (!closest.length) return [advice];
      return [element("p", {}, words.closest), ...this.#suggestions(question, closest), advice];
    }
    return [
      ...(status === "ambiguous" ? [element("p", {}, words.ambiguous)] : []),
      ...facts.map((fact) => element("p", { class: "fact", dir: "auto" }, fact)),
      ...(more ? [element("p", { class: "aside" }, words.more.replace("{count}", more))] : []),
    ];
  }

  #suggestions(question, lines) {
    const thanks = element("p", { class: "aside" }, this.#words.thanks);
    return lines.map((line) => {
      const button = element("button", { "aria-pressed": false, dir: "auto" }, line);
      const suggest = async () => {
        button.setAttribute("aria-pressed", true);
        if ((await this.#post("suggest", { question, line })).found) button.after(thanks);
      };
      button.addEventListener("click", suggest, { once: true });
      return button;
    });
  }

  // A long reply is read from its question down.
  #show(reply, lines) {
    reply.replaceChildren(...lines);
    this.log.scrollTop = reply.previousSibling.offsetTop;
  }
}
