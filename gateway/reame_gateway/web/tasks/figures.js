// Shows what a task has measured of itself.

import { $, element, quietButton, tableRow } from "../shared/dom.js";
import { count, counted, percent } from "../shared/format.js";
import { cellsOf, valueText } from "./fields.js";

const MOST_ITEMS = 8;
const METHODS = { label: "choosing a label", tags: "choosing tags", span: "copying from the row", model: "the language model" };

function advice({ precision, model_examples, report }) {
  if (report.accuracy === null) return "There are too few examples to measure it yet.";
  const { checked, agreed } = report.spot_checks ?? {};
  return [
    `Measured on examples that were left out of the learning. Rows count as sure only so far as ${percent(precision)} of them are right.`,
    report.more_examples_help === true && "More examples would still help.",
    report.more_examples_help === false && "More examples of the same kind would help little.",
    model_examples && `A model gave ${counted(model_examples, "example")}.`,
    checked && `It agreed with ${count(agreed)} of ${counted(checked, "spot check")}.`,
  ].filter(Boolean).join(" ");
}

// Lets a long label break after an underscore, and not in the middle of a word.
const breakable = (text) => element("span", {}, ...text.split(/(?<=_)/).flatMap((part) => [part, element("wbr")]));

function suspectItem(suspect, correct) {
  const button = quietButton(`Change to ${valueText(suspect.suggested)}`, () => {
    correct(suspect);
    button.replaceWith(element("small", {}, `Changed to ${valueText(suspect.suggested)}.`));
  });
  const input = cellsOf(suspect.input).map(([, text]) => text).join(" · ");
  return element("li", {}, element("p", { dir: "auto" }, input), element("small", {}, `${suspect.field}: ${valueText(suspect.value)}`), button);
}

function fillCard(id, items) {
  $(id).replaceChildren(...items.slice(0, MOST_ITEMS));
  $(id).closest(".card").hidden = !items.length;
}

// `correct` is called with a suspect whose suggested value the person has accepted.
export function showFigures(task, correct) {
  const { accuracy, sure_share, sure_accuracy, fields, suspects } = task.report;
  $("warning").textContent = task.warning ?? "";
  $("examples").textContent = count(task.examples);
  $("accuracy").textContent = percent(accuracy);
  $("sure-share").textContent = percent(sure_share);
  $("sure-accuracy").textContent = percent(sure_accuracy);
  $("advice").textContent = advice(task);
  const fieldRow = (field) => tableRow(field.name, METHODS[field.method], count(field.examples), percent(field.accuracy));
  $("field-figures").replaceChildren(...fields.map(fieldRow));

  const confusions = fields.flatMap(({ name, confusions }) => confusions.map((each) => ({ ...each, name })));
  const named = (name, value) => (fields.length > 1 ? `${name}: ${valueText(value)}` : valueText(value));
  const confusionRow = (each) => tableRow(breakable(named(each.name, each.expected)), breakable(valueText(each.got)), count(each.count));
  fillCard("confusions", confusions.sort((a, b) => b.count - a.count).map(confusionRow));
  fillCard("suspects", suspects.map((suspect) => suspectItem(suspect, correct)));
}
