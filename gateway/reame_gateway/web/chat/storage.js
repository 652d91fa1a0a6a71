// Keeps the chat over a reload. Like the key, it is kept for this tab only.

import { $, warnBeforeLeaving } from "../shared/dom.js";

const STORED = `reame-chat-v1 ${location.pathname}`;

// Restores the conversation, its model and the message being typed, and saves them from then on.
export function keepForTab(conversation) {
  const { turns = [], model, draft = "" } = JSON.parse(sessionStorage.getItem(STORED)) ?? {};
  conversation.turns = turns;
  $("question").value = draft;
  if (model) $("model").append(new Option(model, model));
  if (conversation.last?.state === "answering") conversation.updateLast({ state: "stopped" });

  // False if the storage is full.
  function save() {
    try {
      sessionStorage.setItem(STORED, JSON.stringify({ turns: conversation.turns, model: $("model").value, draft: $("question").value }));
      return true;
    } catch {
      return false;
    }
  }

  conversation.addEventListener("change", () => conversation.last?.state === "answering" || save());
  // A phone may discard a hidden tab without unloading it.
  document.addEventListener("visibilitychange", save);
  warnBeforeLeaving(() => !save());
}
