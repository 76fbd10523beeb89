// Text that appears as the model writes it.

import { stream } from "../api.js";
import { h } from "../dom.js";
import { flowing } from "../format.js";
import { live } from "../live.js";
import { textAsked } from "../prompt/box.js";
import { note } from "../widgets.js";

/** @typedef {{given: string, added: string, ended?: boolean}} Text */

/**
 * @param {import("../types.js").Query & import("../types.js").Sampling} request
 * @param {AbortSignal} signal
 * @param {(part: Text) => void} early
 * @returns {Promise<Text>}
 */
async function write(request, signal, early) {
  const text = { given: await textAsked(request, signal), added: "" };
  for await (const piece of stream("generate", request, signal)) {
    text.added += piece.written ?? piece.text;
    early(text);
  }
  return { ...text, ended: true };
}

/** @param {Text} text */
const draw = ({ given, added, ended }) => [
  h(
    "p",
    { class: "written" },
    h("span", { class: "given" }, flowing(given)),
    h("span", { class: "added" }, flowing(added)),
  ),
  !ended ? note("Writing…") : !added && note("The model ended the text at once."),
];

export const writer = () => live("Writing", write, draw);
