// Reame's concierge, for any page:
//   <script src="https://your-reame/widget.js" data-concierge="default" async></script>
// It holds no key. The gateway serves this folder as one script, with words.json as WORDS and
// widget.css as STYLE, so that a site makes one request and needs no modules.

const { dataset, src } = document.currentScript;

function chooseWords() {
  const asked = (dataset.lang || document.documentElement.lang).slice(0, 2).toLowerCase();
  const lang = asked in WORDS ? asked : "en";
  const words = Object.entries(WORDS[lang]).map(([name, text]) => [name, dataset[name] || text]);
  return { lang, words: Object.fromEntries(words) };
}

// The page sees the widget's keys as pressed on its host, which is no text box, and would run its
// shortcuts. They are stopped at the window, before any listener on the document.
function keepKeysFromPage(host, onEscape) {
  for (const type of ["keydown", "keypress", "keyup", "paste"]) {
    const stop = (event) => {
      if (event.target !== host) return;
      event.stopImmediatePropagation();
      if (type === "keydown" && event.key === "Escape" && !event.isComposing) onEscape();
    };
    addEventListener(type, stop, { capture: true });
  }
}

function attach(frame) {
  const host = element("reame-concierge", {});
  const shadow = host.attachShadow({ mode: "open" });
  // A constructed sheet, which a page's ban on inline styles does not stop.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(STYLE);
  shadow.adoptedStyleSheets = [sheet];
  shadow.append(frame);
  document.body.append(host);
  // In the top layer, the body's transforms, filters and clipping do not reach it.
  frame.showPopover?.();
  return host;
}

function mount() {
  const { lang, words } = chooseWords();
  const base = new URL(`v1/concierge/${encodeURIComponent(dataset.concierge || "default")}/`, src);
  const { placeholder } = words;
  const input = element("input", { "aria-label": placeholder, placeholder, maxlength: 500, enterkeyhint: "send", dir: "auto" });
  const conversation = new Conversation(base, words, input);

  const opener = element("button", { class: "open", "aria-haspopup": "dialog" }, words.title);
  const closer = element("button", { "aria-label": words.close }, "×");
  const form = element("form", {}, input, element("button", {}, words.send));
  const header = element("header", {}, element("h2", {}, words.title), closer);
  const panel = element("section", { role: "dialog", "aria-label": words.title, hidden: "" }, header, conversation.log, form);
  const frame = element("div", { class: "frame", popover: "manual", lang }, opener, panel);
  frame.classList.toggle("left", dataset.position === "left");

  function show(open) {
    [panel.hidden, opener.hidden] = [!open, open];
    (open ? input : opener).focus();
  }

  opener.addEventListener("click", () => show(true));
  closer.addEventListener("click", () => show(false));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const question = input.value.trim();
    input.value = "";
    if (question) conversation.ask(question);
  });

  const host = attach(frame);
  keepKeysFromPage(host, () => show(false));
  keepClear(frame, opener, host);
  conversation.warm();
}

if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", mount);
else mount();
