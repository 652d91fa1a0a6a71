// The chat's controls: sending, stopping, retrying, editing and starting anew.

import { $, onSubmit } from "../shared/dom.js";
import { answer } from "./answer.js";
import { Conversation } from "./conversation.js";
import { keepForTab } from "./storage.js";
import { Transcript } from "./transcript.js";

const conversation = new Conversation();
// While an answer is on its way: { controller, ended }.
let answering = null;

function ask(question, firstSeen) {
  conversation.add(question, firstSeen);
  const controller = new AbortController();
  const ended = answer(conversation, $("model").value, controller.signal).finally(() => {
    controller.abort(); // A stream that fell silent is still open.
    answering = null;
    $("send").textContent = "Send";
  });
  answering = { controller, ended };
  $("send").textContent = "Stop";
}

async function stop() {
  answering?.controller.abort();
  await answering?.ended;
}

function send() {
  const question = $("question").value.trim();
  if (!question) return;
  $("question").value = "";
  ask(question);
}

const actions = {
  retry() {
    const { question, firstSeen } = conversation.removeLast();
    ask(question, firstSeen);
  },
  retryAlone() {
    ask(conversation.removeLast().question, conversation.turns.length);
  },
  edit() {
    $("question").value = [conversation.removeLast().question, $("question").value].filter(Boolean).join("\n\n");
    $("question").focus();
  },
};

// A first click turns Send into Stop, or moves another button under the pointer.
function ignoreRepeatedClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

export function showChat() {
  keepForTab(conversation);
  new Transcript(conversation, actions);
  $("question").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!answering) send();
  });
  onSubmit($("ask"), () => (answering ? stop() : send()));
  $("chat").addEventListener("click", ignoreRepeatedClick, { capture: true });
  $("clear").addEventListener("click", async () => {
    await stop();
    conversation.clear();
  });
}
