// The form that makes a task from a file, or adds a file's rows to one.
// The gateway reads the file; the page passes on its rows.

import { callForJson, send } from "../shared/api.js";
import { $, attempt, element, onSubmit, tableRow, tell, warnBeforeLeaving } from "../shared/dom.js";
import { count, counted } from "../shared/format.js";
import { NAME_PATTERN } from "../shared/names.js";
import { taskPath } from "./fields.js";

// Each call with examples costs a refit, so they are few, and still fit a small limit on bodies.
const CHARACTERS_PER_CALL = 2_000_000;
const [FIRST_RUN_ROWS, MOST_RUN_ROWS, QUICK_RUN_MS] = [8, 512, 2000];

const note = $("create-note");
// For each column: { name, fill, read }, the last two its checkboxes.
let columns = [];
let isCreating = false;

async function readFile(route, query = []) {
  const [file] = $("file").files;
  const sheet = $("sheet").value ? [["sheet", $("sheet").value]] : [];
  const search = new URLSearchParams([["name", file.name], ...sheet, ...query]);
  const body = await file.arrayBuffer().catch(() => {
    throw new Error("The file has changed or moved since you chose it. Choose it again.");
  });
  return callForJson(`page/table/${route}?${search}`, { method: "POST", body });
}

async function showColumns() {
  $("table").hidden = true;
  const table = await readFile("columns");
  $("sheet").replaceChildren(...table.sheets.map((name) => new Option(name, name, false, name === table.sheet)));
  $("sheet").parentElement.hidden = table.sheets.length < 2;
  columns = [];
  $("columns").replaceChildren(...table.columns.map((column) => columnRow(column, table.rows)));
  $("table").hidden = false;
}

function columnRow({ name, filled, values, is_evidence }, rows) {
  const read = element("input", { type: "checkbox", ariaLabel: `Read ${name}`, checked: is_evidence, disabled: !is_evidence });
  const fill = element("input", { type: "checkbox", ariaLabel: `Fill in ${name}`, disabled: !filled });
  fill.onchange = () => Object.assign(read, { checked: is_evidence && !fill.checked, disabled: !is_evidence || fill.checked });
  columns.push({ name, fill, read });
  return tableRow(fill, read, element("div", {}, name, element("small", {}, values.join(" · "))), `${count(filled)} of ${count(rows)}`);
}

// The end of the longest run of `items` from `start` that one call can carry.
function callEnd(items, start, most = Infinity) {
  let [end, characters] = [start, 0];
  while (end < items.length && end - start < most && characters < CHARACTERS_PER_CALL) characters += JSON.stringify(items[end++]).length;
  return end;
}

// Returns a sentence for each pair of rows that disagree.
async function addExamples(path, { examples, places }) {
  const remarks = [];
  for (let start = 0, end; start < examples.length; start = end) {
    end = callEnd(examples, start);
    tell(note, `Learning from ${counted(end, "row")}…`);
    const { contradictions } = await send("POST", `${path}/examples`, { examples: examples.slice(start, end) }).catch((error) => {
      const place = places[start + Number(error.param?.match(/\[(\d+)\]/)?.[1])];
      throw place ? new Error(`${place}: ${error.message}`) : error;
    });
    for (const { indexes, field } of contradictions) {
      remarks.push(`${indexes.map((index) => places[start + index]).join(" and ")} disagree on ${field}; the later one counts.`);
    }
  }
  return remarks;
}

// Returns a sentence for each row that could not be answered.
async function runRows(path, inputs) {
  const remarks = [];
  let [rows, sure] = [FIRST_RUN_ROWS, 0];
  for (let start = 0, end; start < inputs.length; start = end) {
    end = callEnd(inputs, start, rows);
    tell(note, `Trying the untagged rows: ${count(start)} of ${count(inputs.length)}…`);
    const began = performance.now();
    const { results } = await send("POST", `${path}/run`, { inputs: inputs.slice(start, end) });
    // Calls grow while they are quick, which they are not if a language model writes.
    if (performance.now() - began < QUICK_RUN_MS) rows = Math.min(4 * rows, MOST_RUN_ROWS);
    sure += results.filter((result) => result.sure).length;
    remarks.push(...results.filter((result) => result.error).map(({ error }) => `A row failed: ${error.message}`));
  }
  return { remarks, sure };
}

const firstFew = (remarks) => [...remarks.slice(0, 3), ...(remarks.length > 3 ? [`There are ${count(remarks.length - 3)} more like that.`] : [])];

async function create(names, onCreated) {
  const fields = columns.filter(({ fill }) => fill.checked).map(({ name }) => ["field", name]);
  const unread = columns.filter(({ read }) => !read.checked && !read.disabled).map(({ name }) => ["ignore", name]);
  const [name, path] = [$("name").value, taskPath($("name").value)];
  if (!fields.length && !names.includes(name)) throw new Error("Tick at least one column to fill in.");
  if (unread.length && !columns.some(({ read }) => read.checked)) throw new Error("Tick at least one column to read.");
  const draft = await readFile("draft", [...fields, ...unread]);
  // A task that exists keeps its schema, since another could drop its examples.
  if (!names.includes(name)) await send("PUT", path, { schema: draft.schema });
  const contradictions = await addExamples(path, draft);
  const { remarks, sure } = await runRows(path, draft.inputs);
  const learned = draft.examples.length && `Learned from ${counted(draft.examples.length, "row")}.`;
  const tried = draft.inputs.length && `Tried ${counted(draft.inputs.length, "untagged row")}, and was sure of ${count(sure)}.`;
  isCreating = false;
  onCreated(name, [learned, tried, ...firstFew(contradictions), ...firstFew(remarks)].filter(Boolean).join(" "));
}

// With a `target`, the file's rows go to that task. `onCreated` gets the task's name, and an account
// of how it went.
export function showCreateForm(names, target, onCreated) {
  $("create").hidden = false;
  if (target) {
    $("create-title").textContent = `More rows for ${target}`;
    $("create-hint").textContent = "Give a table with the same columns. Its tagged rows become examples, and Reame tries the rest.";
    $("columns-hint").textContent = "Tick the columns that hold tags, if there are any.";
    $("name").parentElement.hidden = true;
  }
  $("name").pattern = NAME_PATTERN;
  const nameButton = () => ($("start").textContent = names.includes($("name").value) ? "Add the rows to this task" : "Create the task");
  $("name").oninput = nameButton;
  $("sheet").onchange = () => attempt(note, "Reading the sheet…", showColumns);
  $("file").onchange = () => {
    const [file] = $("file").files;
    $("sheet").replaceChildren();
    $("table").hidden = $("sheet").parentElement.hidden = true;
    if (!file) return;
    const words = file.name.replace(/\.\w+$/, "").normalize("NFKD").replace(/\p{M}/gu, "").match(/[A-Za-z0-9]+/g) ?? ["task"];
    $("name").value = target ?? words.join("-").toLowerCase().slice(0, 64);
    nameButton();
    attempt(note, "Reading the file…", showColumns);
  };
  onSubmit($("create"), () =>
    attempt(note, "Reading the file…", () => {
      isCreating = true;
      return create(names, onCreated).finally(() => (isCreating = false));
    }),
  );
  warnBeforeLeaving(() => isCreating);
}
