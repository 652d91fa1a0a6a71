// Reame's concierge, for any page:
//   <script src="https://your-reame/widget.js" data-concierge="default" defer></script>
// It holds no key, keeps its styles to itself, and shows all text as text.
(() => {
  const script = document.currentScript;
  const name = encodeURIComponent(script.dataset.concierge || "default");
  const base = new URL(`v1/concierge/${name}/`, script.src);

  const WORDS = {
    en: {
      title: "Ask us", close: "Close", question: "Your question", send: "Ask", waiting: "Looking…",
      ambiguous: "One of these may help:", not_found: "We have not published that. Please contact us.",
      limited: "That is a lot of questions. Please wait a moment.", failed: "We cannot answer just now. Please try again.",
    },
    it: {
      title: "Chiedi a noi", close: "Chiudi", question: "La tua domanda", send: "Chiedi", waiting: "Sto cercando…",
      ambiguous: "Forse ti serve una di queste:", not_found: "Non abbiamo pubblicato questa informazione. Contattaci.",
      limited: "Troppe domande. Attendi un momento.", failed: "Al momento non possiamo rispondere. Riprova.",
    },
  };
  const asked = (script.dataset.lang || document.documentElement.lang).slice(0, 2).toLowerCase();
  const lang = asked in WORDS ? asked : "en";
  const words = { ...WORDS[lang], ...(script.dataset.title && { title: script.dataset.title }) };

  const STYLE = `
    :host { all: initial; }
    * { box-sizing: border-box; font: 16px/1.4 system-ui, sans-serif; }
    [hidden] { display: none !important; }
    button { min-width: 44px; min-height: 44px; padding: 0 16px; border: 0; border-radius: 8px;
      background: var(--reame-accent, #7a2e3a); color: #fff; cursor: pointer; }
    :focus-visible { outline: 3px solid #1a66d6; outline-offset: 1px; }
    .open, section { position: fixed; right: 12px; bottom: 12px; z-index: 2147483000; box-shadow: 0 4px 20px #0004; }
    .open { border-radius: 22px; }
    section { display: flex; flex-direction: column; width: min(380px, calc(100% - 24px));
      max-height: min(520px, calc(100dvh - 24px)); border-radius: 12px; background: #fff; color: #1d1c1a; }
    header, form { display: flex; flex: none; gap: 8px; align-items: center; padding: 8px 12px; }
    h2 { flex: 1; margin: 0; font-weight: 600; }
    header button { padding: 0; background: none; color: inherit; font-size: 24px; }
    input { flex: 1; min-width: 0; min-height: 44px; padding: 0 10px; border: 1px solid #767676; border-radius: 8px; }
    .log { display: flex; flex-direction: column; gap: 8px; padding: 0 12px; overflow-y: auto; }
    p { margin: 0; overflow-wrap: anywhere; }
    .question { align-self: end; max-width: 85%; padding: 6px 10px; border-radius: 10px; background: #efede8; }
    .fact { margin-top: 4px; padding-left: 10px; border-left: 3px solid var(--reame-accent, #7a2e3a); }
  `;

  function element(tag, attributes, ...children) {
    const node = document.createElement(tag);
    for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
    node.append(...children);
    return node;
  }

  // As plain text and without cookies, a browser sends it with no preflight.
  const post = (action, body) =>
    fetch(new URL(action, base), { method: "POST", body: JSON.stringify(body), credentials: "omit" });

  async function answerTo(question) {
    try {
      const response = await post("ask", { question });
      if (!response.ok) return [element("p", {}, response.status === 429 ? words.limited : words.failed)];
      const { status, facts } = await response.json();
      const lead = status === "answered" ? [] : [element("p", {}, words[status])];
      return [...lead, ...facts.map((fact) => element("p", { class: "fact" }, fact))];
    } catch {
      return [element("p", {}, words.failed)];
    }
  }

  function mount() {
    const opener = element("button", { class: "open", "aria-haspopup": "dialog", lang }, words.title);
    const closer = element("button", { "aria-label": words.close }, "×");
    const input = element("input", { "aria-label": words.question, placeholder: words.question, maxlength: 500, enterkeyhint: "send" });
    const form = element("form", {}, input, element("button", {}, words.send));
    const log = element("div", { class: "log", role: "log", tabindex: 0, "aria-label": words.title });
    const header = element("header", {}, element("h2", {}, words.title), closer);
    const panel = element("section", { role: "dialog", "aria-label": words.title, lang, hidden: "" }, header, log, form);

    function show(open) {
      [panel.hidden, opener.hidden] = [!open, open];
      (open ? input : opener).focus();
    }

    opener.addEventListener("click", () => show(true));
    closer.addEventListener("click", () => show(false));
    panel.addEventListener("keydown", (event) => event.key === "Escape" && show(false));
    form.addEventListener("submit", async (event) => {
      event.preventDefault();
      const question = input.value.trim();
      if (!question) return;
      input.value = "";
      const reply = element("div", {}, element("p", {}, words.waiting));
      log.append(element("p", { class: "question" }, question), reply);
      log.scrollTop = log.scrollHeight;
      reply.replaceChildren(...(await answerTo(question)));
      log.scrollTop = log.scrollHeight;
    });

    const host = element("reame-concierge", {});
    const shadow = host.attachShadow({ mode: "open" });
    // A constructed sheet, which a page's ban on inline styles does not stop.
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(STYLE);
    shadow.adoptedStyleSheets = [sheet];
    shadow.append(opener, panel);
    document.body.append(host);
    post("warm", {}).catch(() => {});
  }

  if (document.body) mount();
  else document.addEventListener("DOMContentLoaded", mount);
})();
