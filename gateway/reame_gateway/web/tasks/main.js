// The page for tasks: the form for a new one, or one task's unsure rows and figures.

import { call, get } from "../shared/api.js";
import { $, attempt, tell, warnBeforeLeaving } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { nameLinks, openFirst, openName } from "../shared/names.js";
import { showCreateForm } from "./create.js";
import { fieldsOf, outputOf, taskPath } from "./fields.js";
import { showFigures } from "./figures.js";
import { Outbox } from "./outbox.js";
import { Review } from "./review.js";

// Carries the account of a new task over the reload that opens it.
const ACCOUNT = "reame-task-account";

function showSaving({ examples, failure }) {
  const waiting = counted(examples.length, "correction");
  if (failure) tell($("saving"), `${waiting} not saved yet, but kept in this browser. ${failure} Trying again…`, true);
  else tell($("saving"), examples.length ? `Saving ${waiting}…` : "All saved.");
}

function offerDeletion(name, outbox) {
  $("delete").onclick = () =>
    attempt($("delete-note"), "", async () => {
      if (!confirm(`Delete ${name} and all its examples? This cannot be undone.`)) return;
      await call(taskPath(name), { method: "DELETE" });
      outbox.clear();
      location.assign("tasks");
    });
}

async function showTask(name) {
  const path = taskPath(name);
  const load = () => Promise.all([get(path), get(`${path}/review`)]);
  const loaded = await load();
  const [fields, outbox] = [fieldsOf(loaded[0]), new Outbox(name)];
  const review = new Review(fields, outbox);

  function correct({ input, field, suggested }) {
    outbox.add({ input, output: outputOf([[fields.find((each) => each.name === field), suggested]]) });
  }
  function show([task, { data }]) {
    showFigures(task, correct);
    review.setRows(data);
    tell($("state"), "");
  }

  $("task").hidden = false;
  $("account").textContent = sessionStorage.getItem(ACCOUNT);
  sessionStorage.removeItem(ACCOUNT);
  $("add-file").href = `#+${name}`;
  $("model-name").textContent = `task:${name}`;
  $("batch-flag").textContent = `--task ${name}`;
  show(loaded);
  offerDeletion(name, outbox);
  outbox.addEventListener("change", () => showSaving(outbox));
  outbox.addEventListener("saved", () => load().then(show, (error) => tell($("state"), error.message, true)));
  warnBeforeLeaving(() => outbox.examples.length);
  outbox.flush();
}

await attempt($("state"), "Loading…", async () => {
  const names = (await get("v1/tasks")).data.map((task) => task.name);
  openFirst(names);
  $("names").replaceChildren(...nameLinks(names, "+ New task"));
  if (openName()) return showTask(openName());
  const target = names.find((name) => location.hash === `#+${name}`);
  showCreateForm(names, target, (name, account) => {
    sessionStorage.setItem(ACCOUNT, account);
    location.hash = name;
  });
});
