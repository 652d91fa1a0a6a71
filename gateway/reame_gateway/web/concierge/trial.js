// Asks the concierge as a visitor would, and lets the owner correct its reply.

import { $, attempt, element, onSubmit, tell } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { linker, nearest } from "./linker.js";

function lead({ status, closest, more }) {
  if (status === "answered") return "A visitor gets this answer:";
  if (status === "ambiguous") return `A visitor gets this list${more ? `, which leaves out ${counted(more, "line")}` : ""}:`;
  return `Not found.${closest.length ? " A visitor is offered the nearest lines:" : ""}`;
}

export function showTrial(concierge) {
  function onLinked(account) {
    $("reply").hidden = true;
    tell($("trial-note"), account);
    $("question").select();
  }

  async function ask(question) {
    $("reply").hidden = true;
    const found = await concierge.ask(question);
    const lines = [...found.facts, ...found.closest].map((line) => element("p", { className: "fact", dir: "auto" }, line));
    const correction = linker(concierge, question, nearest(found), onLinked);
    $("reply").replaceChildren(
      element("p", { className: "hint" }, lead(found)),
      ...lines,
      element("details", {}, element("summary", {}, "Choose the right line"), correction),
    );
    $("reply").hidden = false;
  }

  onSubmit($("trial-form"), () => attempt($("trial-note"), "Looking…", () => ask($("question").value.trim())));
}
