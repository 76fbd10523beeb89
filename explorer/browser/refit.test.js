import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { click, command, file, open, scratch, serve, usable } from "./harness.js";

const prompt = "To be, or not to b";
const prose = readFileSync(join(import.meta.dirname, "../../whitebox/teach/ordinary.txt"), "utf8");
const corpus = file("<b>prose.txt", prose.replace(/[^a-z\s]/gi, ""));
const folder = join(scratch, "refit");
command("refit", "--corpus", corpus, "--layer", "2", "--slots", "64", "--tokens", "2000", "--out", folder);
const server = await serve("--sae", folder, "--corpus", corpus);
await server.indexed();

test("a refit's card cites the passage that explain does", async (t) => {
  const [cited] = command("explain", "--sae", folder, "--prompt", prompt).slots;
  const page = await open(t, server.at({ prompt, card: `2:${cited.index}` }));
  const card = await page.getByRole("dialog").innerText();
  assert.ok(card.includes(`From ${corpus}, line ${cited.prototype.text.line}.`), card);
  await usable(page);
});

test("a graph shows a refit's skip and error as nodes of their own", async (t) => {
  const { nodes } = command("graph", "--sae", folder, "--prompt", prompt);
  const page = await open(t, server.at({ view: "graph", prompt, draw: "slots" }));
  for (const kind of ["skip", "error"]) {
    await click(page, page.locator(`.node[data-key="${nodes.find((node) => node.kind === kind).id}"]`));
    assert.match(await page.getByLabel("Node", { exact: true }).innerText(), new RegExp(`${kind} of layer 2`));
  }
});
