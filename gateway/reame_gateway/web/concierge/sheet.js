// The sheet's editor, and the form that makes lines for it from files or text.

import { send } from "../shared/api.js";
import { $, attempt, onSubmit, tell } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { ListEditor } from "./list-editor.js";

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",").at(-1));
    reader.onerror = () => reject(new Error(`${file.name} has changed or moved since you chose it. Choose it again.`));
    reader.readAsDataURL(file);
  });
}

async function givenLines() {
  const files = await Promise.all([...$("files").files].map(async (file) => ({ name: file.name, data: await base64(file) })));
  const sources = [files.length && { files }, $("text").value.trim() && { text: $("text").value }].filter(Boolean);
  if (!sources.length) throw new Error("Choose a file, or paste some text.");
  const replies = await Promise.all(sources.map((source) => send("POST", "page/lines", source)));
  return replies.flatMap((reply) => reply.facts);
}

// `beforeSaving` may throw, to stop the sheet from being saved.
export function showSheet(concierge, beforeSaving) {
  const editor = new ListEditor($("sheet"), concierge, "facts");

  function showState() {
    const lines = editor.lines.length;
    $("sheet-form").hidden &&= !lines;
    $("replace").hidden = !lines;
    $("append").textContent = lines ? "Add to the sheet" : "Make the sheet";
    $("line-count").textContent = counted(lines, "line") + (editor.isEdited ? ", not saved" : "");
    $("revert").disabled = !editor.isEdited;
    $("warning").textContent = concierge.warning;
  }

  async function takeSource(replaces) {
    const [given, kept] = [await givenLines(), replaces ? [] : editor.lines];
    editor.lines = [...kept, ...given];
    $("files").value = $("text").value = "";
    tell($("sheet-note"), `Made ${counted(editor.lines.length - kept.length, "new line")}. Read them, mend what is wrong, and save.`);
    $("sheet").focus();
    if (!kept.length) $("sheet").setSelectionRange(0, 0);
    $("sheet").scrollTop = kept.length ? $("sheet").scrollHeight : 0;
  }

  showState();
  concierge.addEventListener("change", showState);
  $("sheet").addEventListener("input", showState);
  $("revert").onclick = () => {
    if (!confirm("Discard what you have not saved?")) return;
    editor.revert();
    tell($("sheet-note"), "");
  };
  onSubmit($("source-form"), ({ submitter }) => attempt($("source-note"), "Reading…", () => takeSource(submitter === $("replace"))));
  onSubmit($("sheet-form"), () =>
    attempt($("sheet-note"), "Saving…", async () => {
      beforeSaving();
      await editor.save();
      return "Saved. Visitors get these lines from now on.";
    }),
  );
}
