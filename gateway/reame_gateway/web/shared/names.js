// The names of tasks and concierges. The address holds the open one after its `#`.

import { element } from "./dom.js";

export const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9_.\\-]{0,63}";

export const openName = () => location.hash.match(`^#(${NAME_PATTERN})$`)?.[1];

export function nameLinks(names, newText) {
  const link = (name, text) => element("a", { href: `#${name}`, ariaCurrent: name === (openName() ?? (location.hash.slice(2) || "+")) ? "page" : null }, text);
  return [...names.map((name) => link(name, name)), link("+", newText)];
}

// Each name starts from a fresh page, so that a late reply about one cannot show under another.
let shown = location.hash;
addEventListener("hashchange", () => {
  if (location.hash !== shown) location.reload();
});

export function setOpenName(name) {
  shown = `#${name}`;
  history.replaceState(null, "", shown);
}

// Without a name in the address, the first one opens.
export function openFirst(names) {
  if (!location.hash && names.length) setOpenName(names[0]);
}
