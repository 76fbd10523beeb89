// The explorer's frame: it shows the view that the address names.

import { amend, get, go, watch } from "./address.js";
import { call } from "./api.js";
import { chatView } from "./chat/view.js";
import { fill, h } from "./dom.js";
import { changes, served, setChanges } from "./experiment/changes.js";
import { resumeLesson } from "./experiment/lessons.js";
import { experimentView } from "./experiment/view.js";
import { fitting } from "./fitting.js";
import { count } from "./format.js";
import { graphView } from "./graph/view.js";
import { guideView } from "./guide.js";
import { reason } from "./live.js";
import { prompt, promptBox } from "./prompt/box.js";
import { expertOf } from "./prompt/experts.js";
import { promptView } from "./prompt/view.js";
import { detail } from "./slots/detail.js";
import { drawer } from "./slots/drawer.js";
import { slotsView } from "./slots/view.js";
import { themeButton } from "./theme.js";
import { empty, link, smallButton } from "./widgets.js";

/** @param {import("./types.js").Model} model */
function start(model) {
  const chat = model.chat ? chatView(model) : undefined;
  const views = [
    ...(chat ? [{ name: "chat", title: "Chat", asks: false, ...chat }] : []),
    { name: "prompt", title: "Prompt", asks: true, ...promptView(model) },
    { name: "graph", title: "Graph", asks: true, ...graphView(model) },
    { name: "slots", title: "Slots", asks: false, ...slotsView(model) },
    { name: "experiment", title: "Experiment", asks: true, ...experimentView(model) },
    { name: "guide", title: "Guide", asks: false, ...guideView(model) },
  ];
  const tabs = views.map(({ name, title }) => link({ view: name }, {}, title));
  const slots = model.slots.reduce((a, b) => a + b);
  const shape = h("span", { class: "shape" }, ` · ${model.config.layers} layers · ${count(slots)} slots`);
  const about = h("p", { class: "about" }, h("b", {}, [model.name, ...served(model)].join(" ")), shape);
  const unchanged = served(model).length ? "the model as served" : "the original model";
  const header = h(
    "header",
    { class: "top" },
    h("div", {}, h("h1", {}, "yatbox"), h("nav", {}, tabs), about, themeButton()),
  );

  const box = promptBox(model);
  const banner = h("p", { class: "banner" });
  const waiting = empty("Type a prompt above, or pick one to try.");
  const cards = drawer(
    (slot) => expertOf(model, slot),
    (layer, slot, sign) => detail(model, layer, slot, sign),
  );
  const main = h("main", { class: "stack" }, banner, box.element, waiting, ...views.map((view) => view.element));
  fill(document.body, header, main, cards.element, fitting());

  watch(() => {
    const current =
      views.find(({ name }) => name === (get("view") ?? (get("prompt") !== null && "prompt"))) ?? views[0];
    // A view that has no prompt of its own yet asks about the chat's last token.
    const question = current.asks && get("prompt") === null && chat?.lastQuestion();
    if (question) return amend(question);
    const made = changes().length;
    document.body.dataset.view = current.name;
    document.title = `${current.title} · ${model.name} · yatbox`;
    waiting.hidden = !current.asks || prompt(model) !== "";
    box.element.hidden = !current.asks;
    banner.hidden = !made || !current.asks || current.name === "experiment";
    const original = get("side") === "original";
    fill(
      banner,
      original ? `This is ${unchanged}, without ` : "This is the model with ",
      link({ view: "experiment" }, {}, made === 1 ? "your change" : `your ${made} changes`),
      ". ",
      original
        ? smallButton("Ask the changed model", () => go({ side: null }))
        : smallButton(served(model).length ? "Clear your changes" : "Back to the original", () => setChanges([])),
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
  resumeLesson();
}

call("model", {}).then(start, (error) =>
  fill(document.body, h("main", {}, h("p", { class: "failure", role: "alert" }, reason(error)))),
);
