// What a reply's colours show: each token's probability, or its score under the probe of a direction.

import { get, go } from "../address.js";
import { call } from "../api.js";
import { fill, h } from "../dom.js";
import { steerings } from "../experiment/changes.js";
import { visible } from "../format.js";
import { field, key, note } from "../widgets.js";

/** The steering whose probe colours the replies, if one does. */
export const probeChosen = () => steerings().find(({ name }) => name === get("colour"));

/**
 * The probe's score at each of some tokens. They are read with nothing steering, or the probe would find the steering
 * itself in any text.
 * @param {import("../types.js").Steering} steering
 * @param {number[]} token_ids
 */
export async function probeScores(steering, token_ids) {
  const changes = [{ ...steering, strength: 0 }];
  return (await call("probe", { token_ids, name: steering.name, changes })).scores;
}

export function colourMenu() {
  const select = h("select", { onchange: () => go({ colour: select.value || null }) });
  const element = field("Colour replies by", select);
  const meaning = note();
  let listed = "";

  function sync() {
    const names = steerings().map(({ name }) => name);
    if (listed !== JSON.stringify(names)) {
      listed = JSON.stringify(names);
      const options = names.map((name) => h("option", { value: name }, `the probe for ${visible(name)}`));
      fill(select, h("option", { value: "" }, "probability"), options);
    }
    const chosen = probeChosen();
    select.value = chosen?.name ?? "";
    element.hidden = names.length === 0;
    meaning.hidden = !chosen;
    const name = `“${visible(chosen?.name ?? "")}”`;
    fill(
      meaning,
      key("up", "Orange"),
      ` reads as ${name} to the unsteered model, and `,
      key("down", "blue"),
      " does not.",
    );
  }

  return { element, meaning, sync };
}
