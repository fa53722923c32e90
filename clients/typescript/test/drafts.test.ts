import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Tx } from "custody-client";
import { type Player, all, game, signal } from "./helpers.js";

test("a change to a draft throws once it can no longer be stored", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, bank, own] = [await players.claim(await create()), await create(), ["sword"]];
  const late: (() => unknown)[] = [];
  const keep = (p: Player) => {
    const { items } = p;
    late.push(() => p.gold++, () => items.push("late"));
  };
  await ada.update(keep);
  await custody.tx([ada], async (tx) => (keep(tx.edit(ada)), keep(await tx.record(players, bank))));
  await custody.once(randomUUID(), null, [ada], (tx) => {
    const p = tx.edit(ada);
    p.items = own;
    late.push(() => p.items.push("late"));
  });
  for (const change of late) assert.throws(change, TypeError, String(change));

  own.push("still the game's");
  const removed = await custody.tx([ada], (tx) => {
    const p = tx.edit(ada);
    const { items } = p;
    p.items = [];
    return items;
  });
  removed.push("the game's too");
  assert.deepEqual([removed, ada.value], [["sword", "the game's too"], { gold: 10n, items: [] }]);
});

test("a nested transaction that fails and is caught undoes only itself", async (t) => {
  const { custody, players, create, gifts } = await game(t);
  const [ada, bob] = [await players.claim(await create(["sword"])), await players.claim(await create())];
  const [bank, kept, undone] = [await create(), randomUUID(), randomUUID()];
  await custody.tx([], (tx) => tx.send(gifts, ada.id, "old"));
  const [letter] = await all(gifts.list(ada.id));
  await custody.tx([ada], async (tx) => {
    const [p, chest] = [tx.edit(ada), { gold: 1n, items: [] }];
    const { items } = p;
    p.gold++;
    tx.create(players, kept, chest);
    const inner = async (tx: Tx) => {
      tx.edit(bob).items.push(items.pop()!);
      (await tx.record(players, bank)).gold = p.gold = chest.gold = 0n;
      await nextTurn();
      await custody.tx([], (tx) => tx.create(players, undone, { gold: 0n, items: [] }));
      tx.send(gifts, ada.id, tx.take(gifts, ada.id, letter) + " again");
      tx.release(ada);
      tx.delete(bob);
      throw new Error("inner");
    };
    await assert.rejects(async () => custody.tx([bob], inner), /inner/);
    await assert.rejects(tx.record(players, undone), { code: "not_found" });
    items.push("shield");
    (await tx.record(players, bank)).gold += 2n;
  });
  const stored = await Promise.all([ada.id, bob.id, bank, kept].map(async (id) => (await players.get(id)).value));
  assert.deepEqual(stored, [{ gold: 11n, items: ["sword", "shield"] }, { gold: 10n, items: [] }, { gold: 12n, items: [] }, { gold: 1n, items: [] }]);
  assert.deepEqual([ada.ended, bob.ended, await all(gifts.list(ada.id))], [undefined, undefined, [letter]]);
});

test("the loads that a failed nested transaction leaves behind change nothing", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, bank] = [await players.claim(await create()), await create()];
  for (const waits of [false, true]) {
    await custody.tx([ada], async (tx) => {
      const pay = async () => (await tx.record(players, bank)).gold++;
      await assert.rejects(custody.tx([], () => Promise.all([pay(), Promise.reject(new Error("inner"))])), /inner/);
      if (waits) await tx.record(players, bank);
      tx.edit(ada).gold++;
    });
  }
  assert.deepEqual([ada.value.gold, (await players.get(bank)).value.gold], [12n, 10n]);
});

test("a nested failure that cannot be undone alone, or that nobody sees, fails the whole", async (t) => {
  const { custody, players, create } = await game(t);
  const ada = await players.claim(await create());
  const fail = () => Promise.reject(new Error("inner"));
  const tangled: Record<string, (p: Player) => Promise<unknown>> = {
    async "nobody awaits it"() {
      void custody.tx([], fail);
      await nextTurn();
    },
    async "other work changes a draft meanwhile"(p) {
      const gate = signal();
      const other = nextTurn().then(() => (p.items.push("sword"), gate.fire()));
      await Promise.allSettled([other, custody.tx([], () => gate.fired.then(fail))]);
    },
    async "its own work goes on afterwards"(p) {
      await custody.tx([], () => Promise.all([nextTurn().then(() => p.items.push("sword")), fail()])).catch(() => {});
      await nextTurn();
    },
  };
  for (const [name, fn] of Object.entries(tangled)) await assert.rejects(custody.tx([ada], (tx) => (tx.edit(ada).gold--, fn(tx.edit(ada)))), /inner/, name);
  assert.deepEqual(ada.value, { gold: 10n, items: [] });
});
