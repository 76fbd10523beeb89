// A mixture of experts.

import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "node:test";
import { click, command, file, open, region, serve, tinyGPT2, usable } from "./harness.js";

const model = join(tinyGPT2, "../tiny-granitemoe");
const server = await serve("--model", model, "--corpus", file("experts.txt", "The town met on Tuesday. ".repeat(100)));
const prompt = "The town met on";

test("each token's experts are those that the command gives, and one can be read", async (t) => {
  const page = await open(t, server.at({ view: "prompt", prompt, routed: 1 }));
  const routes = command("experts", "--model", model, "--prompt", prompt, "--layer", "1");
  const experts = routes.layers[0].chosen.flat().map(({ expert }) => expert);
  const panel = region(page, "Experts");
  assert.deepEqual((await panel.locator("td").allTextContents()).map(Number), experts);

  await click(page, panel.locator("td a").first());
  assert.equal(await panel.locator("td.picked").count(), experts.filter((expert) => expert === experts[0]).length);
  assert.match(await panel.textContent(), new RegExp(`Expert ${experts[0]} of layer 1 is taken by`));
  assert.match(await region(page, "Why").textContent(), /slot \d+:\d+ \(expert \d+\)/);
  await usable(page);
});
