// Writes openapi.d.ts, each verb's request and result, from the /openapi.json that $YATBOX serves.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { compile } from "json-schema-to-typescript";

async function served() {
  const cache = mkdtempSync(join(tmpdir(), "yatbox-"));
  const server = spawn(process.env.YATBOX, ["serve", "--port", "0", "--json"], {
    env: { ...process.env, YATBOX_BACKEND: "go", YATBOX_CACHE: cache },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(server, "exit");
  try {
    const [line] = await Promise.race([once(createInterface(server.stdout), "line"), ended]);
    return await (await fetch(JSON.parse(line).url.replace("/?", "/openapi.json?"))).json();
  } finally {
    server.kill("SIGINT");
    await ended;
    rmSync(cache, { recursive: true });
  }
}

const object = (properties) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});
const schemaOf = ({ content }) => content["application/json"]?.schema ?? {};

const { paths, components } = await served();
const verbs = Object.values(paths).map(({ post: { operationId, requestBody, responses } }) => [
  operationId,
  object({ request: schemaOf(requestBody), result: schemaOf(responses[200]), failure: schemaOf(responses.default) }),
]);
const types = await compile({ ...object(Object.fromEntries(verbs)), components }, "Verbs", {
  ignoreMinAndMaxItems: true,
});
writeFileSync(join(import.meta.dirname, "openapi.d.ts"), types);
