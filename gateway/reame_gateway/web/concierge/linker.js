// Lets the owner say which line answers a question: one that is offered, one found by typing, or a
// new one.

import { attempt, element, quietButton } from "../shared/dom.js";

const MOST_MATCHES = 5;

// `offers` are [line, why it is offered]. `onLinked` gets a sentence that says what was done.
export function linker(concierge, question, offers, onLinked, ...otherButtons) {
  const note = element("p", { className: "note", role: "status" });
  const choices = element("div", { className: "stack" });
  const box = element("input", { dir: "auto" });

  function link(line) {
    attempt(note, "Saving…", async () => {
      if (!line) throw new Error("Write the new line first.");
      await concierge.link(question, line);
      onLinked(`“${question}” now gets “${line}”.`);
    });
  }

  function lineButton([line, reason]) {
    const button = quietButton(line, () => link(line));
    button.append(element("small", {}, reason));
    return button;
  }

  function showChoices() {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = () => concierge.facts.filter((fact) => words.every((word) => fact.toLowerCase().includes(word)));
    const lines = words.length ? matches().slice(0, MOST_MATCHES).map((line) => [line, "In the sheet"]) : offers;
    // An offered line that has left the sheet since would be added again, with its old price.
    const isShown = ([line], index) => concierge.facts.includes(line) && lines.findIndex(([other]) => other === line) === index;
    choices.replaceChildren(...lines.filter(isShown).map(lineButton));
  }

  showChoices();
  box.oninput = showChoices;
  // Enter might mean the first match or a new line, so it only moves to the choice.
  box.onkeydown = (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    (choices.firstChild ?? add).focus();
  };
  const add = quietButton("Add as a new line", () => link(box.value.trim()));
  const label = element("label", { className: "field" }, "Find the line that answers it, or write a new one", box);
  return element("div", { className: "stack linker" }, label, choices, element("div", { className: "row wrap" }, add, ...otherButtons), note);
}

export const nearest = ({ facts, closest }) => [...facts, ...closest].map((line) => [line, "Near the question"]);
