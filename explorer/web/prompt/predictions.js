// What the model predicts, and how that forms layer by layer. Both come from the logit lens.

import { get, go } from "../address.js";
import { h } from "../dom.js";
import { percent, spelled } from "../format.js";
import { note, shareBar, token } from "../widgets.js";
import { named } from "./target.js";

/** @typedef {import("../types.js").Guesses} Guesses */

/** @param {Guesses} guesses */
export const likeliest = ({ layers }) => layers[layers.length - 1].top;

/** @param {Guesses} guesses */
export function predictions(guesses) {
  const items = likeliest(guesses).map((scored, place) => {
    const name = named(scored);
    const [explained, rival] = [get("token") ? get("token") === name : place === 0, get("versus") === name];
    const explain = () => go({ token: name, node: null, root: null, ...(rival && { versus: null }) });
    const oppose = () => go({ versus: rival ? null : name, node: null, root: null });
    return h(
      "li",
      {},
      h(
        "button",
        { class: "pick", onclick: explain, "data-key": name, "aria-pressed": explained },
        token(scored.token),
      ),
      shareBar(scored.score),
      h(
        "button",
        {
          class: "small",
          onclick: oppose,
          disabled: explained,
          "data-key": `vs ${name}`,
          "aria-pressed": rival,
          "aria-label": `vs ${name}`,
        },
        "vs",
      ),
    );
  });
  const odd = likeliest(guesses).some(({ token }) => /\ufffd|\\u/.test(spelled(token)));
  return [
    h("ol", { class: "bars predictions" }, items),
    odd && note("� is part of a character, and \\u begins the code of one that would not show."),
  ];
}

/** @param {Guesses} guesses */
export function byLayer({ layers, token_id: final, lens }) {
  const rows = layers.map(({ layer, top }) => {
    const cells = top.map(({ token, token_id, score }) =>
      h(
        "td",
        { class: `tint share ${token_id === final ? "final" : ""}`, "--size": score },
        h("bdi", {}, spelled(token)),
        percent(score),
      ),
    );
    return h("tr", {}, h("th", { scope: "row" }, `layer ${layer}`), cells);
  });
  const table = h("table", { class: "lens" }, h("tbody", {}, rows));
  return [
    note(
      lens === "jacobian"
        ? "This is the Jacobian lens: " +
            "each row is what the model would predict if the later layers did only what they do on average. " +
            "The last row is its real prediction."
        : "This is the logit lens: each row is what the model would predict if it stopped there.",
    ),
    h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Guesses by layer" }, table),
  ];
}
