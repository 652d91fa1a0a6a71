// The sites that may show the widget, and the snippet that puts it there.

import { $, attempt, onSubmit } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { storedKey } from "../shared/key.js";
import { ListEditor } from "./list-editor.js";

// An owner may type `shop.example`, or paste a page's whole address. What is neither goes as it is,
// for the gateway to refuse.
function originOf(typed) {
  const address = typed.includes("://") ? typed : `https://${typed}`;
  return /^https?:\/\/[^\s*@]+$/i.test(address) && URL.canParse(address) ? new URL(address).origin : typed;
}

function snippet(name) {
  const position = $("position").value && ` data-position="${$("position").value}"`;
  return `<script src="${new URL("widget.js", location)}" data-concierge="${name}"${position} async></script>`;
}

function obstacles({ origins }) {
  return [
    !origins.length && "No site is allowed yet: add yours above.",
    /^(localhost|127\.[\d.]+|\[::1\])$/.test(location.hostname) && "This address works on this computer only. For real visitors, open this page at the server's public address, and copy the snippet there.",
    !storedKey() && "Set server.api_key before the server is public, or anyone can edit the sheet.",
  ].filter(Boolean).join(" ");
}

async function copySnippet() {
  $("snippet").select();
  try {
    await navigator.clipboard.writeText($("snippet").value);
    return "Copied.";
  } catch {
    // A page that is served without HTTPS has no clipboard.
    return "The snippet is selected: copy it with Ctrl+C, or from the menu.";
  }
}

export function showSites(concierge) {
  const editor = new ListEditor($("sites"), concierge, "origins");
  function showSnippet() {
    $("snippet").value = snippet(concierge.name);
    $("snippet-warning").textContent = obstacles(concierge);
  }

  concierge.addEventListener("change", showSnippet);
  $("position").onchange = showSnippet;
  $("copy").onclick = () => attempt($("snippet-note"), "", copySnippet);
  onSubmit($("sites-form"), () =>
    attempt($("sites-note"), "Saving…", async () => {
      editor.lines = editor.lines.map(originOf);
      await editor.save();
      return `Saved: ${counted(concierge.origins.length, "site")}.`;
    }),
  );
}
