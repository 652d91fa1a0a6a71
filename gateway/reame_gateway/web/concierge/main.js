// The owner's page: one concierge's sheet, questions and sites.

import { get } from "../shared/api.js";
import { $, attempt } from "../shared/dom.js";
import { NAME_PATTERN, nameLinks, openFirst, openName, setOpenName } from "../shared/names.js";
import { Concierge } from "./concierge.js";
import { showSheet } from "./sheet.js";
import { showSites } from "./sites.js";
import { showTrial } from "./trial.js";
import { showUnanswered } from "./unanswered.js";

await attempt($("state"), "Loading…", async () => {
  const names = (await get("v1/concierge")).data.map((each) => each.name);
  openFirst(names);
  const concierge = new Concierge(openName());
  const showNames = () => $("names").replaceChildren(...nameLinks(names, "+ New concierge"));

  // A new one is named when its sheet is first saved.
  function takeName() {
    if (names.includes(concierge.name)) return;
    if (names.includes($("name").value)) throw new Error("There is already a concierge with this name. Choose another.");
    concierge.name = $("name").value;
  }

  concierge.addEventListener("change", () => {
    if (!names.includes(concierge.name)) names.push(concierge.name);
    setOpenName(concierge.name);
    showNames();
    $("published").hidden = false;
    $("name").parentElement.hidden = true;
  });
  Object.assign($("name"), { pattern: NAME_PATTERN, value: concierge.name ?? (names.length ? "" : "default") });
  showNames();
  showSheet(concierge, takeName);
  showTrial(concierge);
  showUnanswered(concierge);
  showSites(concierge);
  if (concierge.name) await concierge.load();
  $("concierge").hidden = false;
});
