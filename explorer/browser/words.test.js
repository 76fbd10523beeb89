// Slots in words, and the lens that a pretrained model's are read through.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { unescaped } from "../web/format.js";
import {
  button,
  click,
  command,
  file,
  hold,
  open,
  region,
  scratch,
  serve,
  settled,
  shows,
  tinyGPT2,
  type,
  usable,
} from "./harness.js";

const corpus = file("anna.txt", "Anna is in the house, and Bob is in the garden. ".repeat(4));
const html = join(scratch, "tiny.html");
const { slots: cards } = command("contexts", "--model", tinyGPT2, "--corpus", corpus, "--html", html);
const [tiny, builtIn] = [await serve("--model", tinyGPT2, "--corpus", corpus), await serve("--corpus", corpus)];
await tiny.indexed();

for (const [name, address] of [
  ["saved page", pathToFileURL(html).href],
  ["explorer", tiny.at({ view: "slots", among: 1 })],
]) {
  test(`the ${name} neither shows nor finds tokens that are not clear`, async (t) => {
    const page = await open(t, address);
    assert.ok(cards.every(({ words }) => !words)); // The model's weights are random.
    await type(page, "Search", "1:0");
    assert.equal(await page.locator(".card .reading").textContent(), cards[0].label);
    assert.equal(await page.locator(".card .writes").textContent(), "writesnothing clear");
    await page.getByRole("combobox", { name: "In", exact: true }).selectOption("writes");
    await type(page, "Search", cards[0].writes.find(({ token }) => /^ ?[a-z]+$/i.test(token)).token);
    assert.ok(await page.getByText("No slot matches").isVisible());
  });
}

test("a card shows its clear words, and checks its reading", async (t) => {
  const page = await open(t, tiny.at({ view: "guide" }));
  let card;
  await page.route("**/api/card", async (route) => {
    const measured = Boolean(card);
    card = await tiny.call("card", { layer: 0, slot: 5, measure: measured });
    await route.fulfill({ json: { ...card, words: ["Paris", "French"], ...(!measured && { agreement: undefined }) } });
  });
  await page.goto(tiny.at({ view: "guide", card: "0:5" }));
  await click(page, button(page, "Check this reading"));
  const drawer = page.getByRole("dialog");
  await drawer.locator(".agreement").waitFor();
  await shows(drawer.locator(".agreement b"), [card.agreement]);
  assert.deepEqual(await drawer.locator(".writes > *").allTextContents(), ["Paris", "French"]);
});

test("Why says what its slots write, and the layers' caption names their lens", async (t) => {
  const page = await open(t, builtIn.at({ prompt: "ROMEO:\nWhat" }));
  const slots = await region(page, "Why").locator("li:has(.gloss)").allInnerTexts();
  assert.ok(slots.length > 0);
  for (const text of slots) {
    const [, layer, slot, shown] = /(\d+):(\d+)\s+writes (.*)/.exec(text);
    const [{ writes }] = command("read", "--layer", layer, "--slot", slot, "--top", "3").slots;
    assert.equal(unescaped(shown.replaceAll('"', "")), writes.map(({ token }) => token).join(", "));
  }
  assert.match(await region(page, "Layer by layer").innerText(), /This is the logit lens/);
  assert.match(await region(await open(t, tiny.at({})), "Layer by layer").innerText(), /This is the Jacobian lens/);
});

test("a part that waits for the lens shows how far it has come", async (t) => {
  const page = await open(t, tiny.at({ view: "guide" }), { viewport: { width: 390, height: 800 } });
  const json = { ...(await tiny.call("index", {})), lens: { stage: "fitting the lens", done: 3, total: 12 } };
  await page.route("**/api/index", (route) => route.fulfill({ json }));
  const { arrived } = await hold(page, "graph");
  await page.getByRole("navigation").getByRole("link", { name: "Graph" }).click();
  const banner = page.getByText("(fitting the lens): 25.0%");
  await banner.waitFor();
  await usable(page);
  await (await arrived).continue();
  await settled(page);
  await banner.waitFor({ state: "hidden" });
  assert.ok((await page.locator(".node.unclear").count()) > 0);
});

test("a token that is a part of a character shows that character", async (t) => {
  const page = await open(t, tiny.at({ view: "graph", prompt: "Anna 東京", token: "a", nodes: 30, card: "0:5" }));
  assert.deepEqual((await page.locator(".strip button").allTextContents()).slice(-6), [..."東東東京京京"]);
  assert.doesNotMatch(await page.locator("body").innerText(), /\ufffd/);
});
