// What is asked stays the same from view to view, and the reader keeps their place.

import assert from "node:assert/strict";
import { test } from "node:test";
import { button, click, command, file, last, open, region, serve, settled, shows, type } from "./harness.js";

const prompt = "ROMEO:\nWhat";
const server = await serve("--corpus", file("line.txt", "Ay."));
const view = (page, name) => click(page, page.getByRole("navigation").getByRole("link", { name }));

test("Why, Graph and Experiment ask about the chosen position, and Why and Graph give one number", async (t) => {
  const page = await open(t, server.at({ prompt, length: 20 }));
  await click(page, button(page, "W").first());
  const { logit, parts } = command("attribute", "--prompt", "ROMEO:\nW");
  const overMean = logit - parts.find(({ source }) => source === "shared").value;
  await shows(region(page, "Why").locator(".logit"), [overMean]);
  await view(page, "Graph");
  await shows(page.locator(".logit:visible"), [overMean, overMean]);

  await type(page, "Explain the token", "h");
  await type(page, "against", "e");
  const lead = command("attribute", "--prompt", "ROMEO:\nW", "--token", "h", "--versus", "e").logit;
  await shows(page.locator(".logit:visible"), [lead, lead]);
  assert.equal(await page.locator(".node.root text").textContent(), "h − e");

  await view(page, "Experiment");
  const original = region(page, "Original");
  await shows(original.locator(".number"), last(command("lens", "--prompt", "ROMEO:\nW", "--top", "6")));
  const { text } = command("generate", "--prompt", "ROMEO:\nW", "--tokens", "20");
  assert.equal(await original.locator(".written").textContent(), `ROMEO:\nW${text}`);
});

test("a token that is several is refused in words, and does not stick to the next prompt", async (t) => {
  const page = await open(t, server.at({ prompt, token: "a b", versus: "e" }));
  assert.match(await page.getByRole("alert").innerText(), /^“a␣b” is 3 tokens: a \+ ␣ \+ b/);
  await type(page, "Prompt", "QUEEN ELIZAB");
  assert.match(await region(page, "Why").innerText(), /logit of E minus that of the average token/);
});

test("a link with a wrong token says so in a page", async (t) => {
  const page = await open(t, server.at({}));
  const response = await page.goto(server.at({}).replace("token=", "token=x"));
  assert.equal(response.status(), 401);
  assert.match(await page.locator("main").innerText(), /^yatbox\s+This link does not work: [^{]*printed\.$/);
});

test("a linked node is on the screen", async (t) => {
  const long = "Now is the winter of our discontent made glorious summ";
  const { nodes } = await server.call("graph", { prompt: long, nodes: 30 });
  const { id } = nodes.find(({ kind, position }) => kind === "embedding" && position === 1);
  const viewport = { width: 700, height: 500 };
  const page = await open(t, server.at({ view: "graph", prompt: long, nodes: 30, node: id }), { viewport });
  const atItsCentre = await page.locator(`.node[data-key="${id}"]`).evaluate((node) => {
    const { x, y, width, height } = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  });
  assert.ok(atItsCentre);
});

test("the focus stays where it was when a part is drawn again", async (t) => {
  const page = await open(t, server.at({ prompt }));
  for (const control of [button(page, "Turn this head off"), page.getByRole("group", { name: "Guesses by layer" })]) {
    await control.focus();
    await page.evaluate(() => (location.hash += "e"));
    await settled(page);
    assert.ok(await control.evaluate((element) => element === document.activeElement));
  }
  await view(page, "Graph");
  await page.getByLabel("Groups", { exact: true }).getByRole("link").first().press("Enter");
  await page.getByLabel("Its slots").getByRole("link").first().press("Enter");
  await page.getByRole("button", { name: "Expand" }).press("Enter");
  await settled(page);
  assert.equal(await region(page, "The graph behind the answer").locator(":focus").count(), 1);
});
