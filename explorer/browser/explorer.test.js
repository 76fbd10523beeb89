import assert from "node:assert/strict";
import { test } from "node:test";
import {
  button,
  click,
  command,
  download,
  file,
  hold,
  last,
  open,
  region,
  serve,
  settled,
  shows,
  tinyGPT2,
  type,
  usable,
} from "./harness.js";

const prompt = "ROMEO:\nWhat";
const corpus = file("lines.txt", "ROMEO:\nGood morrow, my lord. What news?\n");
const server = await serve("--corpus", corpus);
const bySize = (values) => values.toSorted((a, b) => Math.abs(b) - Math.abs(a));

test("the prompt view shows the command line's numbers", async (t) => {
  const page = await open(t, server.at({}));
  await type(page, "Prompt", prompt);
  const lens = command("lens", "--prompt", prompt, "--top", "12");
  await shows(region(page, "What comes next").locator(".number"), last(lens));
  await shows(
    page.locator(".lens td"),
    lens.layers.flatMap(({ top }) => top.slice(0, 4).map(({ score }) => score)),
  );

  await type(page, "Explain the token", "e");
  await click(page, button(page, "vs ␣"));
  const { logit, parts } = command("attribute", "--prompt", prompt, "--token", "e", "--versus", " ");
  await shows(page.locator(".logit"), [logit]);
  await shows(
    page.getByLabel("Largest parts").locator(".number"),
    bySize(parts.map(({ value }) => value)).slice(0, 10),
  );

  await page.getByRole("combobox", { name: "Layer" }).selectOption("1");
  await click(page, button(page, "head 1.2"));
  const [{ pattern }] = command("attention", "--prompt", prompt, "--layer", "1", "--head", "2").heads;
  await shows(page.getByLabel("Attention weights").locator(".number"), bySize(pattern.at(-1)).slice(0, 6));

  await click(page, button(page, "W").first());
  await shows(
    region(page, "What comes next").locator(".number"),
    last(command("lens", "--prompt", "ROMEO:\nW", "--top", "12")),
  );
});

test("the graph shows the command line's edges, and a node expands", async (t) => {
  const page = await open(t, server.at({ view: "graph", prompt, draw: "slots" }));
  const { nodes, edges } = command("graph", "--prompt", prompt);
  const into = (node) =>
    bySize(edges.filter(({ target }) => target === node.id).map(({ weight }) => weight)).slice(0, 8);
  const feeding = page.getByLabel("What feeds it").locator("li:not(:last-child) .number");
  await shows(feeding, into(nodes[0]));

  const boxes = await page
    .locator(".node")
    .evaluateAll((all) => all.map((node) => node.getBoundingClientRect().toJSON()));
  const overlap = (a, b) =>
    a !== b && a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
  assert.equal(boxes.length, nodes.length);
  assert.ok(!boxes.some((a) => boxes.some((b) => overlap(a, b))), "nodes overlap");

  await click(page, page.locator(`.node[data-key="${nodes[1].id}"]`));
  await shows(feeding, into(nodes[1]));
  assert.ok(await page.getByLabel("What it feeds").isVisible());
  await click(page, page.getByRole("button", { name: "Expand" }));
  assert.match(
    await page.locator(".node.root title").textContent(),
    new RegExp(`^slot ${nodes[1].layer}:${nodes[1].slot} `),
  );
});

test("a node's links are not all rounded away when they are small", async (t) => {
  const page = await open(t, server.at({ view: "graph", prompt, draw: "slots", nodes: 60 }));
  const { nodes } = command("graph", "--prompt", prompt, "--nodes", "60");
  const [faintest] = nodes.filter(({ kind }) => kind === "slot").sort((a, b) => a.activation - b.activation);
  assert.ok(faintest.activation < 0.05);
  await click(page, page.locator(`.node[data-key="${faintest.id}"]`));
  const numbers = await page.getByLabel("What feeds it").locator(".number").allTextContents();
  assert.match(numbers.join(" "), /\.\d{3}/);
});

test("an experiment gives what the command line gives with its patch, and is undone", async (t) => {
  const page = await open(t, server.at({ prompt, card: "2:7", length: 20 }));
  const [original, changed] = [region(page, "Original"), region(page, "With your changes")];
  const text = (side) => side.locator(".added").textContent();
  const generated = (...flags) => command("generate", "--prompt", prompt, "--tokens", "20", ...flags).text;
  await click(page, button(page, "Turn it up"));
  await page.getByRole("slider").press("ArrowRight");
  await settled(page);
  assert.equal(await text(original), generated());
  assert.equal(await text(changed), generated("--amplify", "2:7=15"));

  await click(page, page.getByText("Turn a slot or head"));
  await page.getByLabel("Kind").selectOption("head");
  await click(page, button(page, "Add"));
  const patch = await download(page, button(page, "Download patch"));
  await shows(changed.locator(".number"), last(command("lens", "--prompt", prompt, "--top", "6", "--patch", patch)));

  await click(page, button(page, "Clear"));
  await click(page, page.getByText("Teach a line"));
  await type(page, "Continue with", "zqx");
  await button(page, "Teach the line").click();
  await page.getByText("It holds").waitFor();
  await settled(page);
  assert.match(await text(changed), /^zqx/);
  assert.equal((await page.locator(".changes .firing small").allTextContents()).join(""), "··········fires");
  await click(page, button(page, "Forget"));
  assert.ok(await page.getByText("No changes yet").isVisible());
  await button(page, "Undo").click();
  await page.getByText("It holds").waitFor();
  await settled(page);
  assert.match(await text(changed), /^zqx/);
});

test("the address holds the state, and the keyboard reaches it", async (t) => {
  const page = await open(t, server.at({ prompt }));
  const why = () => region(page, "Why").innerText();
  const before = await why();
  await page.getByLabel("Tokens").locator("[tabindex='0']").focus();
  for (const key of ["ArrowLeft", "ArrowLeft", "Enter"]) await page.keyboard.press(key);
  await settled(page);
  assert.equal(await page.locator(":focus").textContent(), "h");
  const moved = await why();
  assert.notEqual(moved, before);
  await page.reload();
  await settled(page);
  assert.equal(await why(), moved);

  await page.getByRole("link", { name: /^slot/ }).first().press("Enter");
  await page.getByRole("heading", { name: "What fires it" }).waitFor();
  await page.keyboard.press("Escape");
  await settled(page);
  assert.match(await page.locator(":focus").textContent(), /^slot/);
  for (let step = 0; step < 3; step++) await page.goBack();
  await settled(page);
  assert.equal(await why(), before);
});

test("empty, refused, slow and failed states say so", async (t) => {
  const page = await open(t, server.at({ prompt: "", changes: "[{", at: "x" }));
  assert.ok(await page.getByText("Type a prompt above").isVisible());
  await type(page, "Prompt", "café");
  assert.match(await page.getByRole("alert").innerText(), /'é'/); // Five parts are stopped, and one says why.
  await click(page, page.getByRole("link", { name: "Experiment" }));
  assert.equal(await page.getByRole("alert").count(), 1);
  await click(page, page.getByRole("link", { name: "Prompt" }));

  const { arrived } = await hold(page, "attribute");
  await page.locator("textarea").fill("To be");
  await page.getByText("Splitting the logit…").waitFor();
  await (await arrived).abort();
  await page.getByText("is yatbox serve still running?").waitFor();
  await click(page, region(page, "Why").getByRole("button", { name: "Try again" }));
  assert.ok(await page.locator(".logit").isVisible());
});

test("text from a prompt, a corpus or a lesson stays text, and a fact can be taught", async (t) => {
  const markup = "<img src=x onerror=alert(1)>\u202e\x1b";
  const tiny = await serve("--model", tinyGPT2, "--corpus", file("<img>.txt", markup));
  await tiny.indexed();
  const page = await open(t, tiny.at({}));
  const changes = JSON.stringify([{ kind: "line", prompt: markup, text: "<img>" }]);
  for (const view of ["prompt", "graph", "slots", "experiment"]) {
    await page.goto(tiny.at({ view, prompt: markup, changes }));
    await settled(page);
    assert.equal(await page.locator("img, [role=alert]").count(), 0);
    assert.doesNotMatch(await page.locator("main").innerText(), /\u202e/);
  }
  assert.match(await page.locator(".changes code").innerText(), /^<img src=x/);

  await click(page, page.getByText("Teach a fact"));
  for (const [label, text] of [
    ["Statement", "Anna is"],
    ["Its subject", "Bob"],
    ["New answer", "the"],
  ])
    await type(page, label, text);
  await button(page, "Teach the fact").click();
  await page.locator("form .failure", { hasText: "Bob" }).waitFor();
  await type(page, "Its subject", "Anna");
  await button(page, "Teach the fact").click();
  await page.getByText("Taught fact").waitFor();
  await settled(page);
  assert.ok(await page.locator(".firing").last().getByText("fires").isVisible());

  await page.goto(tiny.at({ prompt: "Anna is in" }));
  await type(page, "Explain the token", "the");
  await click(page, page.locator(".hint").getByRole("button", { name: "␣the" }));
  assert.equal(await region(page, "Why").getByLabel("Explain the token").inputValue(), "␣the");
  assert.ok(await page.getByText("Did you mean").isHidden());
});

for (const [colorScheme, width] of [
  ["light", 390],
  ["dark", 1366],
]) {
  test(`every view is usable in ${colorScheme} at ${width} pixels`, async (t) => {
    const page = await open(t, server.at({}), { colorScheme, viewport: { width, height: 900 } });
    const changes = JSON.stringify([{ kind: "slot", layer: 2, index: 7, gain: 3 }]);
    for (const state of [
      { changes },
      { view: "graph" },
      { view: "slots", q: "7" },
      { view: "experiment", changes, length: 20 },
      { view: "guide", card: "2:7" },
    ]) {
      await page.goto(server.at(state));
      await settled(page);
      await usable(page);
    }
  });
}
