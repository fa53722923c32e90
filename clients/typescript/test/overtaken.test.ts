import assert from "node:assert/strict";
import { test } from "node:test";
import { game, signal, urls } from "./helpers.js";
import { proxy } from "./proxy.js";

test("a transaction that is overtaken as its session is lost fails with lost", async (t) => {
  const way = await proxy(t, urls[0]);
  const [one, two] = [await game(t, { url: way.url }), await game(t)];
  const [ada, bank] = [await one.players.claim(await one.create()), await one.create()];
  const [read, overtaken] = [signal(), signal()];
  const deposit = one.custody.tx([ada], async (tx) => {
    (await tx.record(one.players, bank)).gold += tx.edit(ada).gold--;
    read.fire();
    await overtaken.fired;
  });
  await read.fired;
  await two.players.put({ ...(await two.players.get(bank)), value: { gold: 0n, items: [] } });
  // This is what a heartbeat does if it hears of a takeover while the commit is in flight.
  way.before = (method) => void (method === "Commit" && (ada as unknown as { loseUnlessEnding(): void }).loseUnlessEnding());
  overtaken.fire();
  await assert.rejects(deposit, { code: "lost" });
});
