// Has the model answer a conversation's last turn, and records there how that ended.

import { call } from "../shared/api.js";
import { counted, duration } from "../shared/format.js";
import { chunks } from "./stream.js";

const isTooLong = (error) => error.code === "context_length_exceeded" || error.status === 413;

// Leaves out the earliest turns until the rest fits.
async function start(conversation, model, signal) {
  const last = conversation.turns.length - 1;
  // Half goes at once, since after each cut the model must read the rest again.
  for (let first = conversation.last.firstSeen; ; first += Math.ceil((last - first) / 2)) {
    const request = { model, messages: conversation.messages(first), temperature: 0 };
    const body = JSON.stringify({ ...request, stream: true, stream_options: { include_usage: true } });
    try {
      const response = await call("v1/chat/completions", { method: "POST", body, signal });
      conversation.updateLast({ firstSeen: first });
      return response;
    } catch (error) {
      if (!isTooLong(error) || first === last) throw error;
    }
  }
}

function savings(response, { usage, escalated }, seconds) {
  const reused = `${usage.prompt_tokens_details.cached_tokens} of ${counted(usage.prompt_tokens, "prompt token")} reused`;
  const source = response.headers.get("X-Reame-Cache") === "hit" ? "answered from memory" : reused;
  return `${duration(seconds)} · ${source}${escalated ? " · escalated" : ""}`;
}

async function receive(conversation, model, signal) {
  const started = performance.now();
  const response = await start(conversation, model, signal);
  let reason, note;
  for await (const chunk of chunks(response)) {
    const [choice] = chunk.choices;
    conversation.extendLast(choice?.delta.reasoning_content ?? "", choice?.delta.content ?? "");
    reason ??= choice?.finish_reason;
    if (chunk.usage) note = savings(response, chunk, (performance.now() - started) / 1000);
  }
  // The page sets no limit on tokens, so only the context can cut an answer.
  if (reason === "length") return { state: "cut", note };
  if (!conversation.last.answer.trim()) throw new Error("The model's answer was empty.");
  return { state: "answered", note };
}

function failure(error) {
  if (isTooLong(error) || error.status === 400) return { state: "refused", problem: error.message };
  return { state: "failed", problem: error.message };
}

export async function answer(conversation, model, signal) {
  const outcome = await receive(conversation, model, signal).catch((error) => (signal.aborted ? { state: "stopped" } : failure(error)));
  conversation.updateLast(outcome);
}
