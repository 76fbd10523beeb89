// Why one token of a reply came: what else could have, and which parts of the model pushed it.

import { get } from "../address.js";
import { calling } from "../api.js";
import { fill, h } from "../dom.js";
import { changes } from "../experiment/changes.js";
import { visible } from "../format.js";
import { live } from "../live.js";
import { attribute, attribution } from "../prompt/attribution.js";
import { ids, query } from "../prompt/box.js";
import { predictions } from "../prompt/predictions.js";
import { target } from "../prompt/target.js";
import { empty, key, link, note, panel } from "../widgets.js";
import { parting } from "./parting.js";

/** @param {import("../types.js").Model} model */
export function whyPanel(model) {
  const place = h("h3");
  const next = live(
    "Running the model",
    calling("lens"),
    (guesses) => {
      const which = changes().length > 0 && (get("side") ? ", without your changes" : ", with your changes");
      fill(place, "After ", h("code", {}, "…", visible([...guesses.prompt].slice(-28).join(""))), which);
      return [place, predictions(guesses)];
    },
    ["token", "versus", "side", "changes"],
  );
  const why = live("Splitting the logit", attribute, attribution);
  const apart = parting();
  const further = note(link({ view: "prompt" }, {}, "Prompt"), " shows its layers and where the heads look.");
  const body = h("div", { class: "stack" }, next.element, model.base && apart.element, why.element, further);
  const unasked = empty("Click any token of a reply.");
  const element = panel(
    "Why that token",
    ["What else could have come, and which parts ", key("up", "push it up"), " or ", key("down", "down"), "."],
    unasked,
    body,
  );
  const stop = () => [next, why, apart].forEach((part) => part.stop());
  addEventListener("asked", () => element.querySelector("h2")?.scrollIntoView({ block: "nearest" }));

  function update() {
    body.hidden = !ids();
    unasked.hidden = !body.hidden;
    if (body.hidden) return stop();
    next.show({ ...query(model), top: 5, lens: "exact" });
    why.show({ ...query(model), ...target(), largest: 8 });
    const { token_ids, changes: made, position } = query(model);
    const asked = { token_ids: token_ids?.slice(0, (position ?? Infinity) + 1), token: target().token };
    apart.element.hidden = !asked.token;
    if (model.base && asked.token) apart.show({ ...asked, changes: made, largest: 5 });
  }

  return { element, update, stop };
}
