// The test runner fails a file in which any rejection goes unhandled.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { type Player, forever, game, signal, until } from "./helpers.js";

const careless: Record<string, () => unknown> = {
  throws: () => assert.fail("careless"),
  "throws what cannot be printed": () => {
    throw Object.create(null);
  },
  rejects: () => Promise.reject(new Error("careless")),
  hangs: forever,
};

for (const [name, fn] of Object.entries(careless)) {
  test(`a function that ${name} locks nobody in`, async (t) => {
    t.mock.method(console, "warn", () => {});
    const [one, two] = [await game(t, { graceMs: 50, onError: fn }), await game(t)];
    const id = await one.create();

    await assert.rejects(one.custody.kind<Player>("player", { validate: fn }).claim(id), { code: "invalid" });
    // The store remembers the schema number that a holder claims at, so the migration has a kind of its own.
    const old = one.custody.kind(randomUUID());
    await old.create(id, {});
    await assert.rejects(one.custody.kind(old.name, { migrations: [fn] }).claim(id), { code: "schema", message: /migration/ });
    await old.claim(id, { waitMs: 0 });

    const mail = signal();
    const ada = await one.players.claim(id, { waitMs: 0, onWanted: fn, onMail: () => (mail.fire(), fn()) });
    await two.custody.tx([], (tx) => tx.send(two.gifts, id, "hello"));
    await mail.fired;
    await assert.rejects(ada.update((p) => (p.gold++, fn())));
    assert.throws(() => ada.tryUpdate((p) => (p.gold++, fn())));
    await ada.update((p) => p.items.push("before"));

    const calls = Promise.all([
      assert.rejects(one.custody.tx([ada], (tx) => (tx.edit(ada).gold++, fn()))),
      assert.rejects(one.custody.tx([ada], () => one.custody.tx([ada], fn))),
      assert.rejects(one.custody.once(randomUUID(), null, [ada], fn)),
      ada.update((p) => p.items.push("behind")),
    ]);
    const [taken] = await Promise.all([two.players.claim(id), calls]);
    assert.deepEqual([taken.value, (await ada.done).code], [{ gold: 10n, items: ["before", "behind"] }, "handed_off"]);
  });
}

test("a transaction that hangs stops neither autosave nor close", async (t) => {
  const { custody, players, create } = await game(t, { autosaveMs: 20, graceMs: 50 });
  const ada = await players.claim(await create());
  ada.tryUpdate((p) => p.gold++);
  const hung = assert.rejects(custody.tx([ada], forever), { code: "timeout" });
  await until(async () => (await players.get(ada.id)).value.gold === 11n);
  await Promise.all([custody.close(), hung]);
  assert.equal(ada.ended?.code, "released");
});

test("a transaction that hangs times out, and changes nothing when it wakes", async (t) => {
  const { custody, players, create } = await game(t, { patienceMs: 1500 });
  const ada = await players.claim(await create());
  const [gate, woke] = [signal(), signal()];
  const slow = custody.tx([ada], async (tx) => {
    const draft = tx.edit(ada);
    await gate.fired;
    draft.gold = 0n;
    woke.fire();
    await ada.update((p) => (p.gold = 0n));
  });
  await assert.rejects(slow, { code: "timeout" });
  gate.fire();
  await woke.fired;
  await ada.update((p) => p.gold++);
  assert.equal(ada.value.gold, 11n);
});

test("calls of onMail do not overlap, and none is missed", async (t) => {
  const { custody, players, create, gifts } = await game(t);
  const gate = signal();
  let [calls, marks] = [0, 0];
  const ada = await players.claim(await create(), { onMail: () => (calls++, gate.fired) });
  const marker = await players.claim(await create(), { onMail: () => marks++ });
  const send = (id: string) => custody.tx([], (tx) => tx.send(gifts, id, "hello"));
  await send(ada.id);
  await until(() => calls > 0);
  await send(ada.id);
  await send(marker.id); // its hint comes no earlier than ada's second
  await until(() => marks > 0);
  await send(marker.id);
  await until(() => marks > 1);
  assert.equal(calls, 1);
  gate.fire();
  await until(() => calls > 1);
});
