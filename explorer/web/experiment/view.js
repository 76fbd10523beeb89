// The experiment view: the changed model beside the original.

import { canUndo, get, getNumber, go, undo } from "../address.js";
import { calling } from "../api.js";
import { fill, h } from "../dom.js";
import { visible } from "../format.js";
import { live } from "../live.js";
import { query } from "../prompt/box.js";
import { likeliest } from "../prompt/predictions.js";
import { empty, key, menu, panel, row, shareBar, token } from "../widgets.js";
import { changes, setChanges } from "./changes.js";
import { forms } from "./forms.js";
import { changeList } from "./list.js";
import { patchSaver } from "./patch.js";
import { writer } from "./writer.js";

/** @param {string} title */
function side(title) {
  const next = live("Running the model", calling("lens"), (guesses) =>
    h(
      "ol",
      { class: "bars" },
      ...likeliest(guesses).map((scored) => h("li", {}, h("span", {}, token(scored.token)), shareBar(scored.score))),
    ),
  );
  const text = writer();
  const body = h("div", { class: "stack" }, next.element, text.element);
  const unused = empty("Make a change to see it here, beside the original.");
  const stop = () => [next, text].forEach((part) => part.stop());
  return {
    element: h("section", { class: "stack", "aria-label": title }, h("h3", {}, title), body, unused),
    stop,
    /** @type {(query: import("../types.js").Query, sampling: import("../types.js").Sampling) => void} */
    show(query, sampling) {
      body.hidden = query.changes?.length === 0;
      unused.hidden = !body.hidden;
      if (body.hidden) return stop();
      next.show({ ...query, top: 6, lens: "exact" });
      text.show({ ...query, ...sampling });
    },
  };
}

/** @param {import("../types.js").Model} model */
export function experimentView(model) {
  const list = changeList(model);
  const [original, changed] = [side("Original"), side("With your changes")];
  const length = menu(
    "Tokens to write",
    "length",
    [20, 50, 150, 400].map((n) => [n, `${n}`]),
    { initial: model.characters ? 150 : 20 },
  );
  const temperature = menu(
    "Temperature",
    "temperature",
    [
      [0, "0: always the likeliest"],
      [0.5, "0.5"],
      [0.8, "0.8"],
      [1, "1: as predicted"],
    ],
    { initial: model.characters ? 0.8 : 0 },
  );
  const again = h("button", { onclick: () => go({ seed: (getNumber("seed") ?? 0) + 1 }) }, "Draw again");

  const patch = patchSaver(model);
  const replaced = h("p", { class: "banner", role: "status" });
  const back = h("button", { onclick: () => canUndo() && undo() }, "Undo");
  const clear = h("button", { onclick: () => setChanges([]) }, "Clear");
  const download = h("button", { onclick: patch.save }, "Download patch");

  const element = h(
    "div",
    { class: "columns narrow-first" },
    panel(
      "Changes",
      "A gain multiplies what a slot or head writes: 0 is off, and 1 is unchanged. The model's file is never touched.",
      replaced,
      list.element,
      forms(model),
      row(back, clear, download),
      patch.element,
    ),
    panel(
      "Before and after",
      [
        "The ",
        key("share", "probability"),
        " of each next token, and then the model's own continuation. Both sides use the same random draws, so any difference comes from your changes.",
      ],
      row(length.element, temperature.element, again),
      h("div", { class: "columns inner" }, original.element, changed.element),
    ),
  );

  function update() {
    length.sync();
    temperature.sync();
    list.update();
    patch.update();
    replaced.hidden = !get("replaced");
    fill(replaced, `Your last change replaced ${visible(get("replaced") ?? "")}. Undo brings that back.`);
    back.ariaDisabled = String(!canUndo()); // A disabled button would drop the focus.
    clear.ariaDisabled = String(changes().length === 0);
    download.disabled = changes().length === 0;
    again.disabled = temperature.value() === "0";
    /** @type {import("../types.js").Sampling} */
    const sampling = {
      tokens: Number(length.value()),
      temperature: Number(temperature.value()),
      seed: getNumber("seed"),
    };
    changed.show(query(model), sampling);
    original.show({ ...query(model), changes: undefined }, sampling);
  }

  return { element, update, stop: () => [list, original, changed].forEach((part) => part.stop()) };
}
