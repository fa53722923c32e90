import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { all, flaky, forever, game, signal, until } from "./helpers.js";

test("a field's update leaves the other fields alone, and keeps its place in line", async (t) => {
  const { custody } = await game(t);
  const kind = custody.kind<{ x: number; bag: string[] }>(randomUUID(), { validate: ({ x }) => x >= 0 });
  const ada = await kind.claimOrCreate("ada", { x: 1, bag: ["map"] });
  const { bag } = ada.value;
  ada.tryUpdateField("x", (x) => x + 1);
  assert.equal(ada.value.bag, bag);
  for (const bad of [-1, NaN, undefined, Promise.resolve(1)]) assert.throws(() => ada.tryUpdateField("x", () => bad as number), { code: "invalid" });
  await Promise.all([custody.tx([ada], (tx) => (tx.edit(ada).x *= 10)), ada.updateField("x", (x) => x + 1), ada.updateField("bag", (old) => [...old, "key"]), ada.save()]);
  assert.deepEqual((await kind.get("ada")).value, { x: 21, bag: ["map", "key"] });
});

// TestTypeScriptPackage declares the indexes.
test("indexes", async (t) => {
  const heroes = (await game(t)).custody.kind<{ Name: string; Score: number }>("hero");
  await Promise.all(Array.from({ length: 130 }, (_, i) => heroes.create(`h${i}`, { Name: `name ${i}`, Score: i })));
  const [names, scores] = [heroes.index("name"), heroes.index("score")];
  assert.equal((await names.get("name 7")).id, "h7");
  await assert.rejects(names.get("nobody"), { code: "not_found" });
  await assert.rejects(heroes.create("twin", { Name: "name 7", Score: 0 }), { code: "exists", constraint: "name" });
  const top = await all(scores.find({ descending: true, limit: 120 }));
  assert.deepEqual([top.length, top[0].value.Score, top[119].value.Score], [120, 129, 10]);
  assert.equal((await all(scores.find({ descending: true, after: top[119].cursor }))).length, 10);
  assert.deepEqual([await scores.count({ from: 0, to: 9n }), await scores.rank("h127", { descending: true })], [10, 3]);
});

test("history, and erasure", async (t) => {
  const { custody, players, create } = await game(t, { name: "historian" });
  const [id, other] = [await create(["sword"]), await create()];
  await custody.tx([], async (tx) => (await tx.record(players, other)).items.push((await tx.record(players, id)).items.pop()!));
  const [traded, created] = await all(players.history(id));
  assert.deepEqual([traded.version, traded.server, created.version], [2n, "historian", 1n]);
  assert.deepEqual((await players.at(id, created.at)).value.items, ["sword"]);
  await players.erase(id);
  await assert.rejects(players.at(id, created.at), { code: "not_found" });
});

test("a declared type binds other writers", async (t) => {
  const name = randomUUID();
  await (await game(t)).custody.kind(name).declare({ type: "object", properties: { n: { type: "integer" } } });
  const theirs = (await game(t)).custody.kind(name);
  await theirs.create("a", { n: 1 });
  await assert.rejects(theirs.create("b", { n: "one" }), { code: "schema" });
});

test("an aborted call changes nothing, unless its commit has begun", async (t) => {
  const link = await flaky(t);
  const { custody, players, create } = await game(t, { url: link.url });
  const [ada, id] = [await players.claim(await create()), await create()];
  const aborted = { signal: AbortSignal.abort() };
  for (const call of [() => players.get(id, aborted), () => players.claim(id, aborted), () => ada.release(aborted), () => players.create("x", { gold: 0n, items: [] }, aborted)]) {
    await assert.rejects(call(), { code: "canceled" });
  }

  let control = new AbortController();
  const began = signal();
  const hung = custody.tx([ada], (tx) => (tx.edit(ada).gold++, began.fire(), forever()), control);
  await began.fired;
  control.abort();
  await assert.rejects(hung, { code: "canceled" });

  for (const [method, code, call] of [
    ["Commit", "outcome_unknown", () => custody.tx([ada], (tx) => tx.edit(ada).gold++, control)],
    ["Claim", "canceled", () => players.claim(id, { signal: control.signal })],
  ] as const) {
    [control, link.calls, link.loseReplies[method]] = [new AbortController(), [], Infinity];
    const doubtful = call();
    await until(() => link.calls.filter((called) => called === method).length > 1);
    control.abort();
    await assert.rejects(doubtful, { code });
    link.loseReplies[method] = 0;
  }
  await until(async () => ada.value.gold === 11n && (await players.get(id)).holder === "");
});
