// Shows a conversation's turns, and follows the end unless the reader has scrolled up.

import { $, element, quietButton } from "../shared/dom.js";
import { counted } from "../shared/format.js";

// Scroll positions are fractional, and heights are rounded.
const AT_END_PX = 2;

function noteOf({ state, thought, answer, note, firstSeen }) {
  if (state === "answering" && !thought && !answer) return "Waiting for the model…";
  const leftOut = answer && firstSeen && `${counted(firstSeen, "early exchange")} left out, for lack of room`;
  return [note, leftOut].filter(Boolean).join(" · ");
}

function noticeOf({ state, answer, problem }) {
  return {
    cut: "This answer was cut off, because the model's context is full. You can go on, and it will forget the earliest messages.",
    stopped: answer ? "Stopped before the end." : "Stopped before the answer began.",
    failed: `${answer ? "This answer is incomplete" : "Not answered"}. ${problem}`,
    refused: `Refused, so the model will not see this message. ${problem}`,
  }[state];
}

// Adds only what is new, so that a selection in the text survives.
const extend = (node, text) => node.appendData(text.slice(node.length));

class TurnView {
  #thought = new Text();
  #answer = new Text();
  #thinking = element("details", {}, element("summary", {}, "Thinking"), element("p", {}, this.#thought));
  #note = element("small");
  #notice = element("div", { className: "notice" });

  constructor(turn) {
    this.turn = turn;
    const reply = element("div", { className: "assistant" }, this.#thinking, element("p", {}, this.#answer), this.#note);
    this.nodes = [element("div", { className: "user" }, turn.question), reply, this.#notice];
  }

  update(buttons) {
    const { thought, answer, problem } = this.turn;
    extend(this.#thought, thought);
    extend(this.#answer, answer);
    this.#thinking.hidden = !thought;
    this.#note.textContent = noteOf(this.turn);
    const notice = noticeOf(this.turn);
    this.#notice.hidden = !notice;
    if (notice) this.#notice.replaceChildren(element("p", { className: problem ? "error" : "" }, notice), ...buttons);
  }
}

export class Transcript {
  #log = $("log");
  #views = [];
  #conversation;
  #actions;
  #isFollowing = true;
  #followedTo = 0;

  // `actions` has `retry`, `retryAlone` and `edit`, which apply to the last turn.
  constructor(conversation, actions) {
    this.#conversation = conversation;
    this.#actions = actions;
    conversation.addEventListener("change", () => this.#show());
    // The box has no size while the page is locked, and shrinks for a phone's keyboard.
    new ResizeObserver(() => this.#keepingPlace(() => {})).observe(this.#log);
    this.#show();
  }

  #show() {
    const { turns } = this.#conversation;
    const views = this.#views;
    const isNewTurn = turns.at(-1) !== views.at(-1)?.turn;
    this.#keepingPlace(() => {
      while (views.length && views.at(-1).turn !== turns[views.length - 1]) {
        for (const node of views.pop().nodes) node.remove();
      }
      for (const turn of turns.slice(views.length)) {
        views.at(-1)?.update([]);
        views.push(new TurnView(turn));
        this.#log.append(...views.at(-1).nodes);
      }
      views.at(-1)?.update(this.#buttons());
      this.#isFollowing ||= isNewTurn;
    });
  }

  #buttons() {
    const { retry, retryAlone, edit } = this.#actions;
    const { last, usesEarlierTurns } = this.#conversation;
    if (last.state === "cut") return usesEarlierTurns ? [quietButton("Retry without the earlier messages", retryAlone)] : [];
    return [quietButton("Retry", retry), quietButton("Edit", edit)];
  }

  #keepingPlace(change) {
    const log = this.#log;
    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight <= AT_END_PX;
    this.#isFollowing = isAtEnd || (this.#isFollowing && log.scrollTop >= this.#followedTo);
    change();
    if (!this.#isFollowing) return;
    log.scrollTop = log.scrollHeight;
    this.#followedTo = log.scrollTop;
  }
}
