import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import type { Tx } from "custody-client";
import { type Player, all, game, signal } from "./helpers.js";

test("no call escapes a transaction", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, bob] = [await players.claim(await create(["sword"])), await players.claim(await create())];
  const [bank, fresh] = [await players.get(await create()), randomUUID()];
  const give = (p: Player) => p.items.push("sword");
  const calls: Record<string, () => unknown> = {
    update: () => bob.update(give),
    "an update that nobody awaits": () => void bob.update(give),
    "an update of its own session": () => ada.update(give),
    tryUpdate: () => bob.tryUpdate(give),
    save: () => ada.save(),
    release: () => bob.release(),
    create: () => players.create(fresh, { gold: 0n, items: ["sword"] }),
    put: () => players.put({ ...bank, value: { gold: 0n, items: ["sword"] } }),
    delete: () => players.delete(bank),
    claim: () => players.claim(bank.id),
    once: () => custody.once(fresh, null, [bob], (tx) => give(tx.edit(bob))),
    close: () => custody.close(),
  };
  for (const [name, call] of Object.entries(calls)) {
    await assert.rejects(custody.tx([ada], async (tx) => (tx.edit(ada).items.pop(), await call())), { code: "invalid" }, name);
  }
  assert.deepEqual([ada.value.items, bob.value.items, await players.get(bank.id)], [["sword"], [], bank]);
  await assert.rejects(players.get(fresh), { code: "not_found" });
});

test("work that a transaction leaves behind takes effect only if it committed", async (t) => {
  const { custody, players, create } = await game(t);
  const bob = await players.claim(await create());
  for (const fails of [true, false]) {
    const gate = signal();
    let later!: Promise<void>;
    await Promise.allSettled([custody.tx([], () => ((later = gate.fired.then(() => bob.update((p) => p.gold++))), assert.ok(!fails)))]);
    gate.fire();
    await (fails ? assert.rejects(later, { code: "invalid" }) : later);
  }
  assert.equal(bob.value.gold, 11n);
});

test("a nested transaction commits or fails with the outer one", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, bob] = [await players.claim(await create(["sword"])), await players.claim(await create())];
  const give = () => custody.tx([bob], (tx) => tx.edit(bob).items.push("sword"));
  await assert.rejects(custody.tx([ada], async () => (await give(), assert.fail("outer"))), /outer/);
  const broken = () => custody.tx([bob], (tx) => (tx.edit(bob).gold++, assert.fail("inner")));
  await assert.rejects(custody.tx([ada], broken), /inner/);
  assert.deepEqual(bob.value, { gold: 10n, items: [] });
  await custody.tx([ada], async () => (await custody.tx([ada], (tx) => tx.edit(ada).items.pop()), give()));
  assert.deepEqual([(await players.get(ada.id)).value.items, (await players.get(bob.id)).value.items], [[], ["sword"]]);
});

test("a created value keeps its later changes, but not those of another owner", async (t) => {
  const { custody, players, create } = await game(t);
  const ada = await players.claim(await create(["a", "b", "c", "d"]));
  const [guild, chest, one, two] = Array.from({ length: 4 }, () => randomUUID());
  await custody.tx([ada], async (tx) => {
    const [{ items }, value, template] = [tx.edit(ada), { gold: 0n, items: [] as string[] }, { gold: 1n, items: [] }];
    tx.create(players, guild, value);
    value.items.push(items.pop()!);
    (await tx.record(players, guild)).items.push(items.pop()!);
    tx.create(players, chest, { gold: 0n, items });
    items.length = 0;
    tx.create(players, one, template);
    template.gold++;
    tx.create(players, two, template);
  });
  const stored = await Promise.all([ada.id, guild, chest, one, two].map(async (id) => (await players.get(id)).value));
  assert.deepEqual(stored.map(({ items }) => items), [[], ["d", "c"], ["a", "b"], [], []]);
  assert.deepEqual(stored.slice(3).map(({ gold }) => gold), [1n, 2n]);
});

test("a letter loses nothing to a change after send", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, parcels] = [await players.claim(await create(["sword"])), players.mailbox<string[]>("parcels")];
  const packLate = (tx: Tx) => {
    const parcel: string[] = [];
    tx.send(parcels, ada.id, parcel);
    parcel.push(tx.edit(ada).items.pop()!);
  };
  await assert.rejects(custody.tx([ada], packLate), { code: "invalid" });
  await custody.tx([ada], (tx) => (tx.send(parcels, ada.id, tx.edit(ada).items), (tx.edit(ada).items.length = 0)));
  const letters = await all(parcels.list(ada.id));
  assert.deepEqual([ada.value.items, letters.map(({ value }) => value)], [[], [["sword"]]]);
  await assert.rejects(custody.tx([ada], (tx) => [0, 0].map((i) => tx.edit(ada).items.push(...tx.take(parcels, ada.id, letters[i])))));
  assert.deepEqual(ada.value.items, []);
});

test("a function that does not await its work commits nothing", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, bank] = [await players.claim(await create(["sword"])), await create()];
  const deposit = async (tx: Tx, id: string) => (await tx.record(players, id)).items.push("sword");
  const careless: ((tx: Tx) => unknown)[] = [
    (tx) => void deposit(tx, bank),
    (tx) => void deposit(tx, "nobody"),
    async (tx) => (await tx.record(players, bank), void deposit(tx, bank).then(() => deposit(tx, "nobody"))),
    () => void custody.tx([], (tx) => deposit(tx, bank)),
  ];
  for (const fn of careless) await assert.rejects(custody.tx([ada], (tx) => (tx.edit(ada).items.pop(), fn(tx))), { code: "invalid", message: /await/ });
  assert.deepEqual([ada.value.items, (await players.get(bank)).value.items], [["sword"], []]);

  // With the record loaded, the stray work needs no I/O and is over before the commit.
  await custody.tx([ada], async (tx) => (await tx.record(players, bank), void deposit(tx, bank).then(() => tx.edit(ada).items.pop())));
  assert.deepEqual([ada.value.items, (await players.get(bank)).value.items], [[], ["sword"]]);
});
