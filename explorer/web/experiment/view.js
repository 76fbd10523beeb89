// The experiment view: the changed model beside the original.

import { getNumber, go } from "../address.js";
import { call, send } from "../api.js";
import { fill, h } from "../dom.js";
import { live, reason } from "../live.js";
import { prompt } from "../prompt/box.js";
import { likeliest } from "../prompt/predictions.js";
import { empty, key, menu, note, panel, row, shareBar, token } from "../widgets.js";
import { canUndo, changes, setChanges, undo } from "./changes.js";
import { forms } from "./forms.js";
import { changeList } from "./list.js";
import { writer } from "./writer.js";

/** @param {string} title */
function side(title) {
  const next = live(
    "Running the model",
    (/** @type {object} */ request, signal) => call("lens", request, signal),
    (guesses) =>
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
    /** @type {(query: {prompt: string, changes?: object[]}, sampling: object) => void} */
    show(query, sampling) {
      body.hidden = query.changes?.length === 0;
      unused.hidden = !body.hidden;
      if (body.hidden) return stop();
      next.show({ ...query, top: 6 });
      text.show({ ...query, ...sampling });
    },
  };
}

async function downloadPatch() {
  const href = URL.createObjectURL(await (await send("patch", { changes: changes() })).blob());
  h("a", { href, download: "changes.patch" }).click();
  URL.revokeObjectURL(href);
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

  const saving = h("div", { role: "status" });
  const save = () => {
    fill(saving, note("Making the patch…"));
    downloadPatch().then(
      () => fill(saving, note("Any command applies it with ", h("code", {}, "--patch changes.patch"), ".")),
      (error) => fill(saving, h("p", { class: "failure" }, reason(error))),
    );
  };
  const back = h("button", { onclick: undo }, "Undo");
  const clear = h("button", { onclick: () => setChanges([]) }, "Clear");
  const download = h("button", { onclick: save }, "Download patch");

  const element = h(
    "div",
    { class: "columns narrow-first" },
    panel(
      "Changes",
      "A gain multiplies what a slot or head writes: 0 is off, and 1 is unchanged. The model's file is never touched.",
      list.element,
      forms(model),
      row(back, clear, download),
      saving,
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
    back.disabled = !canUndo();
    clear.disabled = download.disabled = changes().length === 0;
    again.disabled = temperature.value() === "0";
    const sampling = {
      tokens: Number(length.value()),
      temperature: Number(temperature.value()),
      seed: getNumber("seed"),
    };
    changed.show({ prompt: prompt(model), changes: changes() }, sampling);
    original.show({ prompt: prompt(model) }, sampling);
  }

  return { element, update, stop: () => [list, original, changed].forEach((part) => part.stop()) };
}
