// Asks the gateway for its figures again and again, and says in the header whether it can answer.

import { get } from "../shared/api.js";
import { $, tell } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { showFigures } from "./figures.js";

const REFRESH_MS = 1500;
// The gateway itself waits up to two seconds for a worker's figures.
const REPLY_TIMEOUT_MS = 5000;

// A worker is listed for a while after it has died, but without `stats`.
function showWorkers(workers) {
  const ready = workers.filter((worker) => worker.stats);
  const silent = workers.length - ready.length;
  const canChat = ready.some((worker) => worker.kind === "text");
  const parts = [
    ready.length ? `${counted(ready.length, "worker")} ready${canChat ? "" : ", but no language model"}` : "No worker is ready",
    silent && `${silent} not responding`,
  ];
  tell($("state"), parts.filter(Boolean).join(" · "), !canChat);
}

// The model of a chat under way stays chosen without its worker, so that no other answers in its place.
function showModels(workers) {
  const menu = $("model");
  const chosen = menu.value;
  const served = workers.filter((worker) => worker.kind === "text" && worker.stats).map((worker) => worker.model);
  const names = [...new Set([...served, ...(chosen && $("log").hasChildNodes() ? [chosen] : [])])];
  if (String(names) !== String([...menu.options].map((option) => option.value))) {
    menu.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  }
}

async function refresh() {
  const report = await get("metrics", { timeoutMs: REPLY_TIMEOUT_MS }).catch((error) => tell($("state"), error.message, true));
  $("figures").classList.toggle("stale", !report);
  if (!report) return;
  showWorkers(report.workers);
  showModels(report.workers);
  showFigures(report);
}

export async function followStatus() {
  for (;;) {
    if (!document.hidden) await refresh();
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  }
}
