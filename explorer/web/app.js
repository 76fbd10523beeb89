// The explorer's frame: it shows the view that the address names.

import { get, go, watch } from "./address.js";
import { call } from "./api.js";
import { chatView } from "./chat/view.js";
import { fill, h } from "./dom.js";
import { changes, setChanges } from "./experiment/changes.js";
import { experimentView } from "./experiment/view.js";
import { fitting } from "./fitting.js";
import { count } from "./format.js";
import { graphView } from "./graph/view.js";
import { guideView } from "./guide.js";
import { reason } from "./live.js";
import { prompt, promptBox } from "./prompt/box.js";
import { promptView } from "./prompt/view.js";
import { detail } from "./slots/detail.js";
import { drawer } from "./slots/drawer.js";
import { slotsView } from "./slots/view.js";
import { themeButton } from "./theme.js";
import { empty, link } from "./widgets.js";

/** @param {import("./types.js").Model} model */
function start(model) {
  const views = [
    ...(model.chat ? [{ name: "chat", title: "Chat", asks: false, ...chatView(model) }] : []),
    { name: "prompt", title: "Prompt", asks: true, ...promptView(model) },
    { name: "graph", title: "Graph", asks: true, ...graphView(model) },
    { name: "slots", title: "Slots", asks: false, ...slotsView(model) },
    { name: "experiment", title: "Experiment", asks: true, ...experimentView(model) },
    { name: "guide", title: "Guide", asks: false, ...guideView(model) },
  ];
  const tabs = views.map(({ name, title }) => link({ view: name }, {}, title));
  const slots = model.slots.reduce((a, b) => a + b);
  const shape = h("span", { class: "shape" }, ` · ${model.config.layers} layers · ${count(slots)} slots`);
  const about = h("p", { class: "about" }, h("b", {}, model.name), shape);
  const header = h(
    "header",
    { class: "top" },
    h("div", {}, h("h1", {}, "yatbox"), h("nav", {}, tabs), about, themeButton()),
  );

  const box = promptBox(model);
  const banner = h("p", { class: "banner" });
  const waiting = empty("Type a prompt above, or pick one to try.");
  const cards = drawer((layer, slot) => detail(model, layer, slot));
  const main = h("main", { class: "stack" }, banner, box.element, waiting, ...views.map((view) => view.element));
  fill(document.body, header, main, cards.element, fitting());

  watch(() => {
    const current =
      views.find(({ name }) => name === (get("view") ?? (get("prompt") !== null && "prompt"))) ?? views[0];
    const made = changes().length;
    document.body.dataset.view = current.name;
    document.title = `${current.title} · ${model.name} · yatbox`;
    waiting.hidden = !current.asks || prompt(model) !== "";
    box.element.hidden = !current.asks;
    banner.hidden = !made || !current.asks || current.name === "experiment";
    const original = get("side") === "original";
    fill(
      banner,
      original ? "This is the original model, without " : "This is the model with ",
      link({ view: "experiment" }, {}, made === 1 ? "your change" : `your ${made} changes`),
      ". ",
      original
        ? h("button", { class: "small", onclick: () => go({ side: null }) }, "Ask the changed model")
        : h("button", { class: "small", onclick: () => setChanges([]) }, "Back to the original"),
    );
    views.forEach((view, i) => {
      tabs[i].ariaCurrent = view === current ? "page" : null;
      view.element.hidden = view !== current || !waiting.hidden;
      if (view.element.hidden) view.stop();
    });
    if (current.asks) box.update();
    if (waiting.hidden) current.update();
    cards.update();
  });
}

call("model", {}).then(start, (error) =>
  fill(document.body, h("main", {}, h("p", { class: "failure", role: "alert" }, reason(error)))),
);
