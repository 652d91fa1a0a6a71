// Reads the chunks of a streamed chat completion.

import { BROKEN_CONNECTION } from "../shared/api.js";

// The gateway sends a chunk every few seconds, even while the model is silent.
const SILENCE_MS = 30_000;

function nextText(reader) {
  let timer;
  return new Promise((resolve, reject) => {
    timer = setTimeout(() => reject(new Error("The server stopped responding.")), SILENCE_MS);
    const broke = () => reject(new Error(BROKEN_CONNECTION));
    reader.read().then(({ done, value }) => (done ? broke() : resolve(value)), broke);
  }).finally(() => clearTimeout(timer));
}

export async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let pending = "";
  for (;;) {
    const events = (pending + (await nextText(reader))).split("\n\n");
    pending = events.pop();
    for (const data of events.map((event) => event.slice("data: ".length))) {
      if (data === "[DONE]") return;
      const chunk = JSON.parse(data);
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
