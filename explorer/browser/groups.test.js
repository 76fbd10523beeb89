// A graph's groups: opening, holding and naming them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { chance } from "../web/format.js";
import { button, click, command, file, open, serve, settled, shows, type, usable } from "./harness.js";

const prompt = "ROMEO:\nWhat";
const server = await serve("--corpus", file("line.txt", "Ay."));
const { groups, nodes, story, check } = command("graph", "--prompt", prompt, "--hold");
const node = (page, id) => page.locator(`.node[data-key="${id}"]`);
const side = (page) => page.getByLabel("Node", { exact: true });
const keys = (locator) => locator.evaluateAll((all) => all.map((element) => element.dataset.key));
const ids = (items) => items.map(({ id }) => id);
const focused = (page) => page.locator(":focus").getAttribute("data-key");

test("a dozen groups are drawn, and the keyboard leads through one to a slot and its card", async (t) => {
  const page = await open(t, server.at({ view: "graph", prompt }));
  assert.deepEqual((await keys(page.locator('.node[data-key^="g"]'))).sort(), ids(groups.slice(0, 12)).sort());
  const [thickest] = await page.locator(".edge").evaluateAll((all) => all.map((edge) => edge.outerHTML));
  assert.match(thickest, new RegExp(`edge ${story.edges[0].effect < 0 ? "down" : "up"}.*--size: 1;`));

  await node(page, nodes[0].id).focus();
  for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
  const id = await focused(page);
  const members = nodes.filter((one) => groups.find((group) => group.id === id).nodes.includes(one.id));
  const slots = page.getByLabel("Its slots");
  assert.deepEqual(
    await slots.locator(".label").allTextContents(),
    members.map(({ label }) => label),
  );
  await shows(
    slots.locator(".number"),
    members.map(({ score }) => score),
  );

  await slots.getByRole("link").first().press("Enter");
  await page.getByLabel("What feeds it").waitFor();
  assert.equal(await focused(page), members[0].id);
  assert.deepEqual(await keys(page.locator('.node[aria-pressed="true"]')), [id]);
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await page.getByRole("heading", { name: `Slot ${members[0].slot} of layer ${members[0].layer}` }).waitFor();
});

test("a group beyond the dozen opens, and is marked among all the slots", async (t) => {
  const page = await open(t, server.at({ view: "graph", prompt }));
  await page.getByText("Groups that are not drawn").click();
  assert.equal(await page.getByLabel("More groups").getByRole("link").count(), groups.length - 12);
  await click(page, side(page).locator(`a[data-key="${groups[12].id}"]`));
  await page.getByRole("combobox", { name: "Draw" }).selectOption("slots");
  assert.deepEqual((await keys(page.locator('.node[aria-pressed="true"]'))).sort(), groups[12].nodes.toSorted());
  const wordless = nodes.filter(({ kind, words }) => kind === "slot" && !words);
  assert.ok(wordless.length > 0);
  for (const { id } of wordless) assert.equal(await node(page, id).locator("text").count(), 0);
});

test("one click holds a group, beside its control and its rivals, on a dark phone", async (t) => {
  const options = { colorScheme: "dark", viewport: { width: 390, height: 800 } };
  const page = await open(t, server.at({ view: "graph", prompt, node: groups[0].id }), options);
  const showsHeld = async ({ score, held }) => {
    await shows(page.getByLabel("What it adds").locator(".number"), [score, held.loss, held.random_loss]);
    const rivals = held.rivals.flatMap(({ before, after }) => [before, after]);
    await shows(page.getByLabel("Held").locator(".number"), [check.before, held.after, ...rivals]);
  };
  await button(page, "Hold it at its mean").press("Enter");
  await settled(page);
  await showsHeld(groups[0]);
  assert.equal(await focused(page), "hold");
  await usable(page);
  await click(page, node(page, groups[1].id));
  await showsHeld(groups[1]);

  const { id } = groups.at(-1); // It is not drawn.
  await page.goto(server.at({ view: "graph", prompt, node: id }));
  await settled(page);
  await showsHeld(command("graph", "--prompt", prompt, "--hold-group", id).groups.at(-1));
});

test("small probabilities are told apart, and another graph's are not left over", async (t) => {
  const page = await open(t, server.at({ view: "graph", prompt, node: groups[0].id }));
  await click(page, button(page, "Hold it at its mean"));
  const rare = command("graph", "--prompt", prompt, "--token", "Q", "--hold");
  const [{ id, held }] = rare.groups;
  assert.ok(rare.check.before < 0.0005);
  await type(page, "Explain the token", "Q");
  await click(page, node(page, id));
  await click(page, button(page, "Hold it at its mean"));
  const shown = await page.getByLabel("Held").locator(".number").allTextContents();
  assert.deepEqual(shown.slice(0, 2), [rare.check.before, held.after].map(chance));
  assert.deepEqual([0.0123, 1.23e-5, 6.33e-9, 0].map(chance), [
    "1.23%",
    "0.00123%",
    "1 in 158 million",
    "under 1 in 100 trillion",
  ]);
});

test("the picture says what the list does, names each layer once, and says when it scrolls", async (t) => {
  const page = await open(t, server.at({ view: "graph", prompt }));
  const wordless = groups.slice(0, 12).filter(({ words }) => !words);
  assert.ok(wordless.some(({ label }) => label.endsWith("?")));
  for (const { id, label } of wordless)
    assert.equal(await node(page, id).locator("text").textContent(), label.split(" → ").at(-1));
  const bands = await page.locator(".graph.layers text").allTextContents();
  assert.deepEqual(bands, ["answer", "layer 2", "layer 1", "layer 0", "input"]);
  const hint = (page) => page.getByText("The graph scrolls sideways");
  assert.ok(await hint(page).isHidden());
  const phone = await open(t, server.at({ view: "graph", prompt }), { viewport: { width: 390, height: 800 } });
  assert.ok(await hint(phone).isVisible());
});

test("a name stays text, is kept by the link, and is not given to another prompt's group", async (t) => {
  const [name, other] = ["<img src=x>&a=\u202e", "ROMEO:\nThat"];
  const there = ids((await server.call("graph", { prompt: other })).story.nodes);
  const { id, label } = groups.slice(0, 12).find(({ id }) => there.includes(id));
  const page = await open(t, server.at({ view: "graph", prompt, node: id }));
  await page.getByLabel("Name").fill(name);
  await page.keyboard.press("Enter");
  assert.equal(await focused(page), "name");

  const linked = await open(t, page.url());
  const title = side(linked).locator("h3").first();
  assert.equal(await title.textContent(), "<img src=x>&a=\\u202e");
  assert.match(await node(linked, id).locator("text").textContent(), /^<img src/);
  assert.equal(await linked.locator("img").count(), 0);
  await type(linked, "Prompt", other);
  assert.doesNotMatch(await node(linked, id).textContent(), /img/);
  await linked.goBack();
  await settled(linked);
  await linked.getByLabel("Name").fill("");
  await click(linked, button(linked, "Rename"));
  assert.equal(await title.textContent(), label);
});

test("a slot of the first layer has no other slots to hold", async (t) => {
  const { slot, position } = nodes.find(({ layer }) => layer === 0);
  const page = await open(t, server.at({ view: "graph", prompt, root: `0:${slot}:${position}` }));
  assert.match(await page.locator("main").innerText(), /has the activation \S+ No other slot feeds it\./);
  assert.ok(await page.getByLabel("What feeds it").isVisible());
});
