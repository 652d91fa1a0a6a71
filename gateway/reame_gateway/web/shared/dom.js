// Makes elements. Text reaches the page only as text nodes, never as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const tableRow = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

export const quietButton = (text, onclick) => element("button", { type: "button", className: "quiet", onclick }, text);

export function tell(note, text, isError = false) {
  note.textContent = text;
  note.classList.toggle("error", isError);
}

// Runs `work` unless it is already running for this note, and shows there what it returns or throws.
export async function attempt(note, doing, work) {
  if (note.classList.contains("busy")) return;
  note.classList.add("busy");
  tell(note, doing);
  try {
    tell(note, (await work()) ?? "");
  } catch (error) {
    tell(note, error.message, true);
  } finally {
    note.classList.remove("busy");
  }
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(event);
  });
}

// Has the browser ask before the tab closes, while `isUnsaved()` holds.
export function warnBeforeLeaving(isUnsaved) {
  addEventListener("beforeunload", (event) => {
    if (isUnsaved()) event.preventDefault();
  });
}
