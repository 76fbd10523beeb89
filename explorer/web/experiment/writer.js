// Text that appears as the model writes it.

import { generate } from "../api.js";
import { fill, h } from "../dom.js";
import { flowing } from "../format.js";
import { reason } from "../live.js";

export function writer() {
  const text = h("p", { class: "written" });
  const status = h("p", { class: "note", role: "status" });
  let asked = "";
  let pending = new AbortController();

  function stop() {
    pending.abort();
    if (text.ariaBusy === "true") asked = "";
  }

  /** @param {{prompt: string}} request */
  async function show(request) {
    if (JSON.stringify(request) === asked) return;
    stop();
    asked = JSON.stringify(request);
    const { signal } = (pending = new AbortController());
    const added = h("span", { class: "added" });
    fill(text, h("span", { class: "given" }, flowing(request.prompt)), added);
    fill(status, "Writing…");
    text.ariaBusy = "true";
    try {
      for await (const piece of generate(request, signal)) added.append(flowing(piece));
      fill(status, !added.textContent && "The model ended the text at once.");
    } catch (error) {
      if (!signal.aborted) fill(status, h("span", { class: "failure" }, reason(error)));
    }
    if (!signal.aborted) text.ariaBusy = "false";
  }

  return { element: h("div", {}, text, status), show, stop };
}
