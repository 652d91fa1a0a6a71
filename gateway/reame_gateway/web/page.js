// A chat and the server's live figures.

import { call, get } from "./shared/api.js";
import { $, element, tableRow } from "./shared/dom.js";
import { count, percent } from "./shared/format.js";
import { isLocked } from "./shared/key.js";

const REFRESH_MS = 1500;

let history = [];
let answering = null;

// The figures

const duration = (seconds) => (seconds < 1 ? `${count(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`);

function memories({ gateway, workers }) {
  const stats = workers.filter((worker) => worker.kind === "text" && worker.stats).map((worker) => worker.stats);
  const total = (name) => stats.reduce((sum, each) => sum + each.counters[name], 0);
  const drafted = stats.flatMap((each) => Object.values(each.drafts)).reduce((sum, source) => sum + source.accepted, 0);
  const exact = gateway.exact_hits + gateway.exact_joins;
  const requests = exact + gateway.semantic_hits + gateway.exact_misses + gateway.exact_bypasses;
  const read = total("ram_hit_tokens") + total("disk_hit_tokens") + total("prefill_tokens");
  const written = total("generated_tokens");
  return [
    ["Exact answers", exact, requests, "requests"],
    ["Paraphrases", gateway.semantic_hits, requests, "requests"],
    ["Prefixes in RAM", total("ram_hit_tokens"), read, "tokens read"],
    ["Prefixes on disk", total("disk_hit_tokens"), read, "tokens read"],
    ["Forced tokens", total("forced_tokens"), written, "tokens written"],
    ["Drafts", drafted, written, "tokens written"],
    ["Embeddings", gateway.embedding_hits, gateway.embedding_hits + gateway.embedding_misses, "texts"],
  ];
}

function memoryRow([name, hits, whole, unit]) {
  const bar = element("progress", { value: whole ? hits / whole : 0, ariaLabel: name });
  return tableRow(name, percent(hits, whole), bar, `${count(whole)} ${unit}`);
}

function workerRow({ id, model, kind, pace, stats }) {
  if (!stats) return tableRow(id, model, "unreachable", "–", "–");
  const { running_requests, waiting_requests, kv_used_tokens, kv_pool_tokens } = stats.gauges;
  const writes = kind === "text" ? count(1 / pace.answer_token_s) : "–";
  const speed = `${count(1 / pace.prompt_token_s)}, ${writes}`;
  return tableRow(id, model, `${running_requests}, ${waiting_requests}`, speed, percent(kv_used_tokens, kv_pool_tokens));
}

function show(report) {
  const { answers, answer_seconds } = report.gateway;
  const workers = report.workers.length;
  $("state").textContent = workers ? `${workers} worker${workers > 1 ? "s" : ""} ready` : "No worker is ready yet";
  $("answered").textContent = count(answers);
  $("mean-time").textContent = answers ? duration(answer_seconds / answers) : "–";
  $("latest-time").textContent = answers ? duration(report.latest_answer_seconds) : "–";
  $("memories").replaceChildren(...memories(report).map(memoryRow));
  $("workers").replaceChildren(...report.workers.map(workerRow));

  const models = [...new Set(report.workers.filter((worker) => worker.kind === "text").map((worker) => worker.model))];
  const menu = $("model");
  if (String(models) !== String([...menu.options].map((option) => option.value))) {
    menu.replaceChildren(...models.map((name) => new Option(name, name, false, name === menu.value)));
  }
}

async function refresh() {
  try {
    show(await get("metrics"));
  } catch (error) {
    $("state").textContent = error.message;
  }
}

// The chat

async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const events = (pending + read.value).split("\n\n");
    pending = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
  throw new Error("The connection broke before the answer ended.");
}

function say(role, ...children) {
  $("log").append(element("div", { className: role }, ...children));
  $("log").scrollTop = $("log").scrollHeight;
}

function savings(response, { usage, escalated }, seconds) {
  const reused = `${usage.prompt_tokens_details.cached_tokens} of ${usage.prompt_tokens} prompt tokens reused`;
  const source = response.headers.get("X-Reame-Cache") === "hit" ? "answered from memory" : reused;
  return `${duration(seconds)} · ${source}${escalated ? " · escalated" : ""}`;
}

async function ask(content, signal) {
  const [thought, text, note] = [element("p"), element("p"), element("small")];
  const thinking = element("details", { hidden: true }, element("summary", {}, "Thinking"), thought);
  say("user", content);
  say("assistant", thinking, text, note);
  const [turns, question, started] = [history, { role: "user", content }, performance.now()];
  const request = { model: $("model").value, messages: [...turns, question], temperature: 0 };
  try {
    const body = JSON.stringify({ ...request, stream: true, stream_options: { include_usage: true } });
    const response = await call("v1/chat/completions", { method: "POST", body, signal });
    for await (const chunk of chunks(response)) {
      const delta = chunk.choices[0]?.delta ?? {};
      thought.append(delta.reasoning_content ?? "");
      thinking.hidden = !thought.textContent;
      text.append(delta.content ?? "");
      if (chunk.usage) note.textContent = savings(response, chunk, (performance.now() - started) / 1000);
      $("log").scrollTop = $("log").scrollHeight;
    }
  } catch (error) {
    note.textContent = signal.aborted ? "Stopped" : error.message;
    note.className = signal.aborted ? "" : "error";
  }
  if (text.textContent) turns.push(question, { role: "assistant", content: text.textContent });
}

$("ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  const content = $("question").value.trim();
  if (answering || !content) return answering?.abort();
  $("question").value = "";
  $("send").textContent = "Stop";
  answering = new AbortController();
  await ask(content, answering.signal);
  answering = null;
  $("send").textContent = "Send";
  refresh();
});

$("question").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!answering) $("ask").requestSubmit();
});

$("clear").addEventListener("click", () => {
  answering?.abort();
  history = [];
  $("log").replaceChildren();
});

await refresh();
setInterval(() => !document.hidden && !isLocked() && refresh(), REFRESH_MS);
