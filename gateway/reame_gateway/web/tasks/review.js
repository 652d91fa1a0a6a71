// Works through the unsure rows, one field at a time. A finished row goes to the outbox, and the
// next one shows at once.

import { $, element, quietButton } from "../shared/dom.js";
import { count, counted } from "../shared/format.js";
import { cellsOf, inputKey, outputOf, valueAt, valueText } from "./fields.js";
import * as picker from "./picker.js";

// The gateway lists no more than this at a time.
const MOST_LISTED = 100;

export class Review {
  #fields;
  #outbox;
  // The gateway's list, the most useful first. Rows that were taken back or refused come before it.
  #listed = [];
  #returned = [];
  // The rows that were left behind, in order, and the inputs that are not to be shown again.
  #passed = [];
  #skipped = new Set();
  #done;
  #row = null;
  #field = null;

  constructor(fields, outbox) {
    this.#fields = fields;
    this.#outbox = outbox;
    this.#done = new Set(outbox.examples.map((example) => inputKey(example.input)));
    outbox.addEventListener("refused", ({ detail }) => this.#takeRefused(detail));
    $("skip").onclick = () => this.#skip();
    $("back").onclick = () => this.#back();
    $("accept").onclick = () => this.#accept();
    $("again").onclick = () => {
      this.#skipped.clear();
      this.#showNext();
    };
    $("filter").addEventListener("keydown", (event) => this.#onKey(event));
    $("back").addEventListener("keydown", (event) => event.key === "ArrowLeft" && this.#back());
    addEventListener("pagehide", () => this.#row && this.#save());
  }

  // The row on the screen stays, whatever the new order is.
  setRows(rows) {
    this.#listed = rows;
    if (this.#row) this.#showProgress();
    else this.#showNext();
  }

  #waiting() {
    const taken = new Set([this.#row, ...this.#returned].map((row) => row?.key));
    const isNew = (key) => !taken.has(key) && !this.#done.has(key) && !this.#skipped.has(key);
    return [...this.#returned, ...this.#listed.filter((row) => isNew(inputKey(row.input))).map(opened)];
  }

  #showNext() {
    this.#row = null;
    const [row = null] = this.#waiting();
    this.#returned.shift();
    this.#show(row);
  }

  #show(row, field = this.#fields[0]) {
    const hadFocus = $("row").contains(document.activeElement);
    this.#row = row;
    for (const id of ["row", "skip", "keys"]) $(id).hidden = !row;
    $("accept").hidden = !row || this.#fields.length === 1;
    $("no-rows").hidden = Boolean(row);
    $("again").hidden = Boolean(row) || !this.#skipped.size;
    this.#showProgress();
    $("back").disabled = !this.#passed.length;
    if (!row) {
      const skipped = this.#skipped.size ? `You skipped ${counted(this.#skipped.size, "row")}.` : "No rows are waiting.";
      $("no-rows").textContent = `${skipped} Rows that the task is unsure of come here as it is used.`;
      if (hadFocus) $("back").focus();
      return;
    }
    const cell = ([column, text]) => element("div", {}, element("dt", {}, column), element("dd", { dir: "auto" }, text));
    $("input").replaceChildren(...cellsOf(row.input).map(cell));
    $("refusal").textContent = row.refusal ?? "";
    this.#ask(field);
  }

  #showProgress() {
    const left = this.#waiting().length + Boolean(this.#row);
    const more = this.#listed.length >= MOST_LISTED ? "+" : "";
    $("progress").textContent = `${count(this.#done.size)} done · ${count(left)}${more} left`;
  }

  #valueOf(field) {
    const { decided, output } = this.#row;
    return decided.has(field) ? decided.get(field) : valueAt(output, field);
  }

  #ask(field) {
    this.#field = field;
    const chip = (each) => {
      const button = quietButton(`${each.name}: ${valueText(this.#valueOf(each))}`, () => this.#ask(each));
      button.classList.toggle("guessed", !this.#row.decided.has(each));
      return Object.assign(button, { ariaCurrent: each === field ? "step" : null });
    };
    $("fields").hidden = this.#fields.length === 1;
    $("fields").replaceChildren(...this.#fields.map(chip));
    $("back").disabled = !this.#passed.length && field === this.#fields[0];
    const [value, choices] = [this.#valueOf(field), this.#row.choices?.[field.name]];
    // The value that the row has stands first, so that Enter keeps it.
    const labels = choices?.length ? [...new Set([...(field.isList || value === undefined ? [] : [value]), ...choices])] : null;
    picker.pick(field, labels, value, (chosen) => this.#decide(chosen));
    picker.focus();
  }

  #decide(value) {
    const row = this.#row;
    row.decided.set(this.#field, value);
    row.isUnsaved = true;
    const next = this.#fields[this.#fields.indexOf(this.#field) + 1] ?? this.#fields.find((field) => !row.decided.has(field));
    if (next) this.#ask(next);
    else this.#leave();
  }

  #accept() {
    const row = this.#row;
    if (!picker.finish() || this.#row !== row) return;
    for (const field of this.#fields) row.decided.set(field, this.#valueOf(field));
    this.#leave();
  }

  #skip() {
    if (!this.#row.decided.size) this.#skipped.add(this.#row.key);
    this.#leave();
  }

  // The fields that were decided are saved, even if the others were skipped.
  #save() {
    const row = this.#row;
    if (!row.isUnsaved) return;
    Object.assign(row, { isUnsaved: false, refusal: null });
    this.#skipped.delete(row.key);
    this.#done.add(row.key);
    this.#outbox.add({ input: row.input, output: outputOf(row.decided) });
  }

  #leave() {
    this.#save();
    this.#passed.push(this.#row);
    this.#showNext();
  }

  #back() {
    const earlier = this.#row && this.#fields[this.#fields.indexOf(this.#field) - 1];
    if (earlier) return this.#ask(earlier);
    if (!this.#passed.length) return;
    if (this.#row) {
      this.#save();
      this.#returned.unshift(this.#row);
    }
    this.#show(this.#passed.pop(), this.#fields.at(-1));
  }

  #takeRefused({ input, output, refusal }) {
    const key = inputKey(input);
    const choices = [...this.#passed, ...this.#listed].find((row) => inputKey(row.input) === key)?.choices;
    this.#done.delete(key);
    this.#returned.unshift(opened({ input, output, choices, refusal: `This row was not saved. ${refusal}` }));
    if (this.#row) this.#showProgress();
    else this.#showNext();
  }

  #onKey(event) {
    if (event.isComposing || event.repeat) return;
    if (event.key === "Escape") picker.clearFilter() || this.#skip();
    else if (event.key === "ArrowLeft" && event.target.selectionEnd === 0 && !event.altKey && !event.metaKey) this.#back();
    else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) this.#accept();
    else return;
    event.preventDefault();
  }
}

const opened = (row) => ({ ...row, key: inputKey(row.input), decided: new Map(), isUnsaved: false });
