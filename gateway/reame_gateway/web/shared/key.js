// The API key, and the form that asks for it. The key is kept for this tab only.

import { $, element, onSubmit } from "./dom.js";

const input = element("input", { id: "key", type: "password", autocomplete: "off", required: true });
const refusal = element("p", { className: "error", role: "alert" });
const form = element(
  "form",
  { id: "unlock", className: "card", hidden: true },
  element("label", { htmlFor: "key" }, "This server needs its API key."),
  element("div", { className: "row" }, input, element("button", {}, "Unlock")),
  refusal,
);
$("app").before(form);

const waiting = [];

export const storedKey = () => sessionStorage.getItem("reame-key");

// Hides the page, and resolves once a key has been typed.
export function askForKey() {
  [form.hidden, $("app").hidden] = [false, true];
  refusal.textContent = storedKey() ? "That key is wrong." : "";
  input.focus();
  return new Promise((resolve) => waiting.push(resolve));
}

export function unlock() {
  [form.hidden, $("app").hidden] = [true, false];
}

onSubmit(form, () => {
  // A header cannot hold control characters, and with one the key would never be judged.
  sessionStorage.setItem("reame-key", input.value.trim().replace(/\p{Cc}/gu, "?"));
  for (const resolve of waiting.splice(0)) resolve();
});
