import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { game, signal } from "./helpers.js";

test("save, release and close come after the updates that wait for a transaction", async (t) => {
  for (const end of ["save", "release", "close"] as const) {
    const { custody, players, create } = await game(t);
    const ada = await players.claim(await create());
    const [inside, gate] = [signal(), signal()];
    const trade = custody.tx([ada], async (tx) => (inside.fire(), await gate.fired, tx.edit(ada).items.push("traded")));
    await inside.fired;
    const calls = [trade, ada.update((p) => p.items.push("first")), custody.tx([ada], (tx) => tx.edit(ada).items.push("second")), ada.update((p) => p.items.push("third"))];
    const ending = end === "close" ? custody.close() : ada[end]();
    gate.fire();
    await Promise.all([ending, Promise.allSettled(calls)]);
    assert.deepEqual((await (await game(t)).players.get(ada.id)).value.items, ["traded", "first", "second", "third"], end);
  }
});

test("calls take effect in the order in which they were made", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, bob] = [await players.claim(await create()), await players.claim(await create())];
  const note = (text: string) => ada.update((p) => p.items.push(text));
  const first = custody.tx([bob, ada], (tx) => tx.edit(ada).items.push("1"));
  await Promise.all([first.then(() => note("5")), note("2"), custody.once(randomUUID(), null, [ada], (tx) => tx.edit(ada).items.push("3")), note("4")]);
  assert.deepEqual(ada.value.items, ["1", "2", "3", "4", "5"]);
});

test("a handoff saves the updates that wait for a transaction", async (t) => {
  const [one, two] = [await game(t), await game(t)];
  const wanted = signal();
  const ada = await one.players.claim(await one.create(), { onWanted: () => wanted.fire() });
  const inside = signal();
  const trade = one.custody.tx([ada], () => (inside.fire(), wanted.fired));
  await inside.fired;
  const [taken] = await Promise.all([two.players.claim(ada.id), trade, ada.update((p) => p.gold++)]);
  assert.equal(taken.value.gold, 11n);
});

test("close waits for writes that have no session", async (t) => {
  const { custody, players, create } = await game(t);
  const [bank, fresh] = [await create(), randomUUID()];
  await Promise.all([custody.tx([], async (tx) => (await tx.record(players, bank)).gold++), players.create(fresh, { gold: 1n, items: [] }), custody.close()]);
  const other = await game(t);
  assert.deepEqual([(await other.players.get(bank)).value.gold, (await other.players.get(fresh)).value.gold], [11n, 1n]);
});
