// The chat's turns, and the messages that they make for the model.
//
// A turn has a `question`, the `thought` and `answer` so far, a `note` on what the answer took, and
// `firstSeen`, the number of the earliest turn that the model was given. Its `state` is one of these:
//   answering, answered
//   cut      The context was full.
//   stopped  The user stopped it, or left the page.
//   failed   Something broke, and `problem` says what.
//   refused  The message itself is at fault, and `problem` says how.

const isSent = (turn) => turn.state !== "refused";

export class Conversation extends EventTarget {
  turns = [];

  get last() {
    return this.turns.at(-1);
  }

  // Whether the model was given turns before the last one.
  get usesEarlierTurns() {
    return this.turns.slice(this.last.firstSeen, -1).some(isSent);
  }

  add(question, firstSeen = this.last?.firstSeen ?? 0) {
    this.turns.push({ question, thought: "", answer: "", note: "", firstSeen, state: "answering" });
    this.#announce();
  }

  extendLast(thought, answer) {
    this.last.thought += thought;
    this.last.answer += answer;
    this.#announce();
  }

  updateLast(changes) {
    Object.assign(this.last, changes);
    this.#announce();
  }

  removeLast() {
    const turn = this.turns.pop();
    this.#announce();
    return turn;
  }

  clear() {
    this.turns = [];
    this.#announce();
  }

  // All that is on screen from turn `first` on, but for what was refused.
  messages(first) {
    const messages = [];
    for (const { question, answer } of this.turns.slice(first).filter(isSent)) {
      // An unanswered message joins the next, since some templates insist that roles alternate.
      if (messages.at(-1)?.role === "user") messages.at(-1).content += `\n\n${question}`;
      else messages.push({ role: "user", content: question });
      if (answer) messages.push({ role: "assistant", content: answer });
    }
    return messages;
  }

  #announce() {
    this.dispatchEvent(new Event("change"));
  }
}
