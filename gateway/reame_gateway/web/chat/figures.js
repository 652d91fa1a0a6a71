// The cards of figures beside the chat.

import { $, element, tableRow } from "../shared/dom.js";
import { count, duration, percent } from "../shared/format.js";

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
  if (!stats) return tableRow(id, model, "not responding", "–", "–");
  const { running_requests, waiting_requests, kv_used_tokens, kv_pool_tokens } = stats.gauges;
  const writes = kind === "text" ? count(1 / pace.answer_token_s) : "–";
  const speed = `${count(1 / pace.prompt_token_s)}, ${writes}`;
  return tableRow(id, model, `${running_requests}, ${waiting_requests}`, speed, percent(kv_used_tokens, kv_pool_tokens));
}

export function showFigures(report) {
  const { answers, answer_seconds } = report.gateway;
  $("answered").textContent = count(answers);
  $("mean-time").textContent = answers ? duration(answer_seconds / answers) : "–";
  $("latest-time").textContent = answers ? duration(report.latest_answer_seconds) : "–";
  $("memories").replaceChildren(...memories(report).map(memoryRow));
  $("workers").replaceChildren(...report.workers.map(workerRow));
}
