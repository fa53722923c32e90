import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { promisify } from "node:util";
import { urls } from "./helpers.js";

/** Runs a game that earns gold, does `last` and exits, and returns what its onError heard. */
async function exitAfter(last: string): Promise<string> {
  const program = `
    import { Custody } from "custody-client";
    const custody = await Custody.connect({ url: "${urls[0]}", token: process.env.CUSTODY_TOKEN, autosaveMs: 600000, onError: (e) => console.log(e.code, e.message) });
    const ada = await custody.kind("leaver").claimOrCreate("${randomUUID()}", { gold: 0 });
    await ada.update((p) => p.gold++);
    ${last};
    process.exit();`;
  return (await promisify(execFile)(process.execPath, ["--input-type=module", "--eval", program])).stdout;
}

test("an exit that drops changes is reported", async () => {
  assert.match(await exitAfter("void custody.close()"), /^lost .*exited.*await close/);
  assert.equal(await exitAfter("await ada.save()"), "");
});
