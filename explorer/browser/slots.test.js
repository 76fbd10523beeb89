import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import {
  button,
  click,
  command,
  file,
  hold,
  open,
  scratch,
  serve,
  settled,
  shows,
  tinyGPT2,
  type,
  usable,
} from "./harness.js";

const lines = [
  "KING:\nWhat says my Lord of York?\n",
  "Give me 3 days, and then the crown is thine.\n",
  "The Lord protect him from that kingly title!\n",
];
const corpus = file("play.txt", lines.join("\n"));
const html = join(scratch, "slots.html");
const { slots: cards } = command("contexts", "--corpus", corpus, "--html", html);
const saved = pathToFileURL(html).href;
const server = await serve("--corpus", corpus);
await server.indexed();

const listed = async (page) =>
  (await page.locator(".card h3").allTextContents()).map((name) => cards[name.split(":")[1]]);
const choose = async (page, label, option) => {
  await page.getByRole("combobox", { name: label, exact: true }).selectOption({ label: option });
  await settled(page);
};
const descending = (values) =>
  assert.deepEqual(
    values,
    values.toSorted((a, b) => b - a),
  );

for (const [name, address] of [
  ["saved page", saved],
  ["explorer", server.at({ view: "slots", among: 2 })],
]) {
  test(`the ${name} finds what was meant`, async (t) => {
    const page = await open(t, address);
    await page.getByText("The corpus is play.txt").waitFor();
    assert.match(await page.locator("body").innerText(), /built-in Shakespeare model[^]*stronger activation/);
    for (const typed of ["212 ", "slot 212", "2:212"]) {
      await type(page, "Search", typed);
      assert.deepEqual(await listed(page), [cards[212]]);
    }

    await choose(page, "In", "what it writes");
    for (const [typed, token] of [
      ["↵", "\n"],
      ["\\n", "\n"],
      ["3", "3"],
    ]) {
      await type(page, "Search", typed);
      const scores = (await listed(page)).map((card) => card.writes.find((scored) => scored.token === token).score);
      assert.ok(scores.length > 1);
      descending(scores);
    }
  });

  test(`the ${name} sorts both ways, and its address holds the search`, async (t) => {
    const page = await open(t, address);
    await choose(page, "Order", "fires most often");
    const most = await listed(page);
    descending(most.map((card) => card.firing_rate));
    await choose(page, "Order", "fires least often");
    descending((await listed(page)).map((card) => -card.firing_rate));
    await type(page, "Search", "e");
    const found = await listed(page);
    await page.reload();
    await settled(page);
    assert.deepEqual([await page.getByRole("searchbox").inputValue(), await listed(page)], ["e", found]);
    await page.goBack();
    await page.goBack();
    await settled(page);
    assert.deepEqual([await page.getByRole("searchbox").inputValue(), await listed(page)], ["", most]);
  });

  test(`a card on the ${name} has the command line's numbers, on a dark phone`, async (t) => {
    const page = await open(t, address, { colorScheme: "dark", viewport: { width: 390, height: 800 } });
    await type(page, "Search", "5");
    await usable(page);
    await click(page, page.getByRole("link", { name: "slot 2:5" }));
    const [drawer, card] = [page.getByRole("dialog"), cards[5]];
    await shows(
      drawer.locator(".writes small"),
      card.writes.map(({ score }) => score),
    );
    await shows(
      drawer.locator(".contexts .number"),
      card.contexts.map(({ activations, at }) => activations[at]),
    );
    await shows(drawer.getByText("Effect", { exact: false }).locator("b"), [card.divergence, card.loss_error]);
    await drawer.locator("summary").first().press("Enter");
    await drawer.locator(".values").waitFor();
    await shows(drawer.locator(".values > span"), card.contexts[0].activations);
    await usable(page);
    await click(page, button(page, "Close"));
    assert.ok(await drawer.isHidden());
  });
}

test("the saved page finds the contexts that fire on a word", async (t) => {
  const page = await open(t, saved);
  await choose(page, "In", "what fires it");
  await type(page, "Search", "lord ");
  const firesInLord = ({ tokens, activations, at }) =>
    [...tokens.join("").matchAll(/Lord/g)].some(
      ({ index }) => Math.max(...activations.slice(index, index + 4)) >= activations[at] / 2,
    );
  const wanted = cards.filter((card) => card.contexts.some(firesInLord));
  const mentioning = cards.filter((card) => card.contexts.some(({ tokens }) => tokens.join("").includes("Lord")));
  assert.ok(wanted.length < mentioning.length);
  assert.match(await page.locator(".pages").first().innerText(), new RegExp(`^${wanted.length} slots`));
  assert.ok((await listed(page)).every((card) => wanted.includes(card)));
  assert.match((await page.locator(".contexts mark").allTextContents()).join(""), /^(Lord)+$/);
});

test("the explorer runs a word that the corpus lacks, as the command does", async (t) => {
  const { slots } = command("search", "--text", "queen", "--top", "24");
  const page = await open(t, server.at({ view: "slots", in: "fires", q: "queen ", page: 9 }));
  assert.ok(slots.length > 0);
  assert.deepEqual(
    await page.locator(".card h3").allTextContents(),
    slots.map(({ layer, slot }) => `slot ${layer}:${slot}`),
  );
  assert.match(await page.locator(".card").first().innerText(), /only \d+ tokens read[^]*On queen it reaches/);
});

test("a page past the end is the last one", async (t) => {
  const page = await open(t, server.at({ view: "slots", among: 2, page: 99 }));
  assert.match(await page.locator(".pages").first().innerText(), /^256 slots, page 11 of 11/);
  assert.equal((await listed(page)).at(-1), cards[255]);
});

test("a card tries a sentence", async (t) => {
  const sentence = "My liege!";
  const page = await open(t, server.at({ view: "slots", card: "2:7" }));
  await page.getByLabel("Sentence").fill(sentence);
  await click(page, button(page, "Try it"));
  const { activations } = command("activations", "--prompt", sentence, "--layer", "2", "--slot", "7");
  await shows(page.locator("section:has(> .sentence) .firing small"), activations.flat());
});

test("a slot that fires below zero has its causes for it, and opens its card with that sign", async (t) => {
  const [model, prompt] = [join(tinyGPT2, "../tiny-llama"), "To be, or"];
  const gated = await serve("--model", model, "--corpus", corpus);
  await gated.indexed();
  const { nodes } = await gated.call("graph", { prompt });
  const usual = async ({ layer, slot }) => (await gated.call("card", { layer, slot })).sign;
  let below;
  for (const node of nodes.filter(({ layer, activation }) => layer === 1 && activation < 0))
    below ??= (await usual(node)) > 0 ? node : undefined;
  const page = await open(t, gated.at({ view: "graph", prompt, node: below.id }));
  const feeding = await page.getByLabel("What feeds it").locator(".number").allTextContents();
  const sum = feeding.reduce((sum, text) => sum + Number(text.replace("−", "-")), 0);
  assert.ok(Math.abs(sum / -below.activation - 1) < 0.2, `${feeding} should sum to ${-below.activation}`);
  await click(page, page.locator("h3").getByRole("link", { name: `slot 1:${below.slot}` }));
  assert.match(await page.getByRole("dialog").innerText(), /pushes up when its activation is below zero/);
  assert.match(await page.getByRole("dialog").locator(".contexts .number").first().textContent(), /^−/);
});

test("a saved page that has only partly arrived says that it is loading", async (t) => {
  const page = await open(t, saved);
  const whole = readFileSync(html, "utf8");
  await page.goto(pathToFileURL(file("part.html", whole.slice(0, whole.indexOf('"contexts"')))).href);
  assert.match(await page.locator("body").innerText(), /^Loading 256 slots/);
});

test("a card that is still on its way has nothing of the earlier slot", async (t) => {
  const page = await open(t, server.at({ view: "guide", card: "2:7", length: 20 }));
  const { arrived } = await hold(page, "card");
  await page.evaluate(() => (location.hash = location.hash.replace("2%3A7", "1%3A9")));
  await arrived;
  assert.equal(await page.getByRole("dialog").locator(".contexts").count(), 0);
  await click(page, button(page, "Turn it off"));
  assert.equal(await page.locator(".changes a").textContent(), "slot 1:9");
});

test("a card says that nothing is read yet, the reading can be paused, and a measured effect stays", async (t) => {
  // Encoding so long a corpus leaves time to pause before its first window, and its effects are never reached.
  const slow = await serve("--model", "prototypes", "--corpus", file("long.txt", lines.join("").repeat(100_000)));
  assert.equal((await slow.call("index", { pause: true })).tokens, 0);
  const page = await open(t, slow.at({ view: "slots", q: "2:7", card: "2:7" }));
  const drawer = page.getByRole("dialog");
  assert.match(await drawer.innerText(), /Nothing has been read yet[^]*Paused/);
  assert.doesNotMatch(await page.locator("body").innerText(), /has not fired|fires on \d/);
  await drawer.getByRole("button", { name: "Go on" }).click();
  await drawer.locator(".contexts").waitFor();

  await click(page, button(page, "Close"));
  await click(page, button(page, "Pause"));
  await click(page, page.getByRole("link", { name: "slot 2:7" }));
  const { tokens } = await slow.call("index", {});
  await click(page, button(page, "Measure its effect"));
  await click(page, button(page, "Close"));
  assert.match(await page.locator(".card header").innerText(), /effect/);
  await click(page, page.getByRole("link", { name: "slot 2:7" }));
  assert.match(await drawer.innerText(), /Measured by running/);
  assert.equal((await slow.call("index", {})).tokens, tokens);
  await slow.stop();
});
