// Takes one field's value: a label or a set of them from a list, or a typed text.

import { $, element } from "../shared/dom.js";
import { valueText } from "./fields.js";

const MOST_SHOWN = 100;
const DIGITS = [..."123456789"];

const [box, list] = [$("filter"), $("options")];
const searchable = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

// What is being asked: { field, labels, value, done }. An open field has no labels.
let asked = null;
let options = [];
let highlighted = 0;

export function pick(field, labels, value, done) {
  asked = { field, labels, value: labels && field.isList ? [...(value ?? [])] : value, done };
  $("field-name").textContent = field.name;
  box.placeholder = labels ? "Type to filter" : "Empty";
  box.ariaExpanded = String(Boolean(labels));
  box.value = labels ? "" : editable(value);
  showOptions();
}

export function focus() {
  // On a phone the keyboard would cover the labels.
  if (matchMedia("(pointer: coarse)").matches && document.activeElement !== box) return;
  box.focus({ preventScroll: true });
  box.select();
}

// Empties the filter, and says whether it held anything.
export function clearFilter() {
  if (!asked.labels || !box.value) return false;
  box.value = "";
  showOptions();
  return true;
}

export function choose() {
  options[highlighted]?.act();
}

// Ends the question with what is highlighted, ticked or typed. False if the filter matches nothing.
export function finish() {
  if (asked.labels && asked.field.isList) asked.done(asked.value);
  else if (options.length) choose();
  else return false;
  return true;
}

const editable = (value) => (typeof value === "string" ? value : JSON.stringify(value ?? undefined) ?? "");

function typedValue() {
  if (typeof asked.value !== "object" || asked.value === null) return box.value;
  try {
    return JSON.parse(box.value);
  } catch {
    return box.value;
  }
}

function labelOption(label, text = valueText(label)) {
  if (!asked.field.isList) return { text, isLabel: true, act: () => asked.done(label) };
  const isTicked = asked.value.includes(label);
  function act() {
    asked.value = isTicked ? asked.value.filter((each) => each !== label) : [...asked.value, label];
    box.value = "";
    showOptions();
  }
  return { text, isLabel: true, isTicked, act };
}

function listOptions() {
  const { field, value, done } = asked;
  if (!asked.labels) return [{ text: "Use this value", act: () => done(typedValue()) }];
  const typed = searchable(box.value);
  const labels = [...new Set([...asked.labels, ...(field.isList ? value : [])])];
  const name = (label) => searchable(valueText(label));
  const exact = labels.filter((label) => name(label) === typed);
  const matching = labels.filter((label) => typed.split(" ").every((word) => name(label).includes(word)));
  const found = [...new Set([...exact, ...matching])].slice(0, MOST_SHOWN).map((label) => labelOption(label));
  if (!typed) return field.isList ? [{ text: `Done: ${valueText(value)}`, act: () => done(value) }, ...found] : found;
  const isNew = field.takesNewLabels && !exact.length;
  return isNew ? [...found, labelOption(box.value.trim(), `New label: ${box.value.trim()}`)] : found;
}

function showOptions() {
  options = listOptions();
  // A digit is part of the text once typing has begun, and wherever the labels are numbers.
  if (asked.labels && !box.value && !asked.labels.every((label) => /^(\d|\(empty\)$)/.test(valueText(label)))) {
    options.filter((option) => option.isLabel).forEach((option, index) => (option.digit = DIGITS[index]));
  }
  const item = ({ text, digit, isTicked, act }, index) => {
    const properties = { id: `option-${index}`, role: "option", ariaChecked: isTicked ?? null, onclick: act };
    return element("li", properties, element("kbd", { ariaHidden: true }, digit ?? ""), text);
  };
  list.replaceChildren(...options.map(item));
  list.scrollTop = 0;
  highlight(0);
}

function highlight(index) {
  highlighted = Math.max(0, Math.min(index, options.length - 1));
  [...list.children].forEach((item, place) => (item.ariaSelected = String(place === highlighted)));
  box.setAttribute("aria-activedescendant", `option-${highlighted}`);
}

box.addEventListener("input", showOptions);
// A click on a label leaves the keyboard in the box.
list.addEventListener("mousedown", (event) => event.preventDefault());

box.addEventListener("keydown", (event) => {
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const act = event.key === "Enter" ? choose : options.find((option) => option.digit === event.key)?.act;
  if (!step && !act) return;
  event.preventDefault();
  if (step) {
    highlight(highlighted + step);
    list.children[highlighted]?.scrollIntoView({ block: "nearest" });
  } else if (!event.repeat) {
    // A key that is held down must not label rows that nobody has read.
    act();
  }
});
