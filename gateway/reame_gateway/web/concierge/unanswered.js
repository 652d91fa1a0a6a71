// The questions that visitors got no answer to, and those that the owner has linked to a line.

import { get } from "../shared/api.js";
import { $, attempt, element, quietButton, tell } from "../shared/dom.js";
import { count, counted } from "../shared/format.js";
import { linker, nearest } from "./linker.js";

const note = $("unanswered-note");

function questionItem(concierge, { question, count: times, suggestions }) {
  const facts = [times > 1 && `${count(times)} times`, suggestions.length && counted(suggestions.length, "suggestion")];
  const summary = element("summary", {}, element("bdi", {}, question), element("small", {}, facts.filter(Boolean).join(" · ")));
  const item = element("details", { name: "unanswered" }, summary);

  function settle(account) {
    const next = item.nextSibling ?? item.previousSibling;
    item.remove();
    tell(note, account);
    (next?.firstChild ?? $("unanswered-title")).focus();
  }

  async function dismiss() {
    await concierge.link(question, null);
    settle(`Dismissed “${question}”.`);
    return note.textContent;
  }

  async function open() {
    const waiting = element("p", { className: "hint" }, "Looking for lines…");
    item.append(waiting);
    // Without the nearest lines, the owner can still find one by typing.
    const near = await concierge.ask(question).then(nearest, () => []);
    const offers = [...suggestions.map((line) => [line, "Chosen by a visitor"]), ...near];
    waiting.replaceWith(linker(concierge, question, offers, settle, quietButton("Dismiss", () => attempt(note, "Saving…", dismiss))));
  }

  item.addEventListener("toggle", open, { once: true });
  return item;
}

function showLinks(concierge) {
  const linkItem = ({ question, line }) =>
    element(
      "li",
      {},
      element("p", { dir: "auto" }, question),
      element("p", { className: "fact", dir: "auto" }, line),
      ...(concierge.facts.includes(line) ? [] : [element("small", { className: "error" }, "This line is no longer in the sheet.")]),
      quietButton("Remove the link", () => attempt(note, "Saving…", () => concierge.link(question, null))),
    );
  $("links-box").hidden = !concierge.links.length;
  $("links-title").textContent = counted(concierge.links.length, "linked question");
  $("links").replaceChildren(...concierge.links.map(linkItem));
}

export function showUnanswered(concierge) {
  async function list() {
    const { data } = await get(`${concierge.path}/unanswered`);
    $("unanswered").replaceChildren(...data.map((each) => questionItem(concierge, each)));
    return data.length ? "" : "None. A visitor's question comes here when the sheet has no answer to it.";
  }

  const refresh = () => attempt(note, "Loading…", list);
  $("refresh").onclick = refresh;
  concierge.addEventListener("change", refresh, { once: true });
  concierge.addEventListener("change", () => showLinks(concierge));
}
