import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { type Player, game, urls } from "./helpers.js";

type Fields = Record<string, unknown>;

test("a migration that returns a new value is refused", async (t) => {
  const { custody } = await game(t);
  const [players, id] = [custody.kind<Fields>(randomUUID(), { bigints: ["gold"] }), "ada"];
  await players.create(id, { gold: 10n, items: [] });
  const after = (migrate: (fields: Fields) => unknown) => custody.kind<Fields>(players.name, { migrations: [migrate] });
  for (const migrate of [(f: Fields) => ({ coins: f.gold }), ({ gold, ...rest }: Fields) => ({ ...rest, coins: gold })]) {
    await assert.rejects(after(migrate).claim(id), { code: "schema", message: /in place/ });
  }
  assert.deepEqual((await after((f) => (f.pet = { name: "rex" })).get(id)).value, { gold: 10, items: [], pet: { name: "rex" } });
  assert.equal((await players.claim(id, { waitMs: 0 })).value.gold, 10n);
});

test("an update that would be dropped is refused", async (t) => {
  const kind = (await game(t)).custody.kind<{ gold: number; items: Fields[] }>(randomUUID());
  await kind.create("a", { gold: 1, items: [{ gold: 7 }] });
  const session = await kind.claim("a");
  const dropped: Parameters<typeof session.update>[0][] = [
    (p) => ({ ...p, gold: 5 }),
    (p) => ({ ...p, title: "sir" }),
    () => ({ gold: 5 }),
    ({ gold }) => ({ gold }),
    (p) => (p.items.pop(), { ...p, gold: 5 }),
    (p) => (p.items[-1] = {}),
    (p) => (p.items[0.5] = {}),
  ];
  for (const change of dropped) await assert.rejects(session.update(change), { code: "invalid" }, String(change));
  assert.deepEqual(session.value, { gold: 1, items: [{ gold: 7 }] });

  await session.update((p) => p.items.pop());
  await session.update((p) => (p.items[0] = { gold: 8 }));
  await session.update((p) => Object.assign(p, { gold: 2 }));
  await session.update((p) => ({ ok: true, gold: ++p.gold }));
  assert.deepEqual(session.value, { gold: 3, items: [{ gold: 8 }] });
});

test("validate can refuse by its result", async (t) => {
  const { custody } = await game(t);
  for (const validate of [(p: Player) => p.gold >= 0n, (p: Player) => (p.gold < 0n ? new Error("in debt") : undefined)]) {
    const kind = custody.kind<Player>(randomUUID(), { validate });
    await assert.rejects(kind.create("a", { gold: -1n, items: [] }), { code: "invalid" });
    await kind.create("a", { gold: 1n, items: [] });
  }
});

test("a 64-bit integer is a bigint whatever its digits, and a number that may have been rounded is refused", async (t) => {
  const kind = (await game(t)).custody.kind<Fields>(randomUUID());
  const ids = [2n ** 53n, 2n ** 53n + 2n, 10n ** 17n, -(10n ** 18n), 2n ** 63n - 1n, 12345678901234567000n];
  await kind.create("a", { ids });
  const session = await kind.claim("a");
  assert.deepEqual(session.value, { ids });
  for (const n of [2 ** 53, 2 ** 53 + 2, 1e17 + 1, -Number("1234567890123456789")]) {
    await assert.rejects(session.update((v) => (v.ids = [n])), { code: "invalid", message: /bigint.*floats/ });
  }
});

test("a field that floats names holds numbers of any size", async (t) => {
  const { custody } = await game(t);
  const name = randomUUID();
  const [plain, named] = [custody.kind<Fields>(name), custody.kind<Fields>(name, { floats: ["go", "stock"], bigints: ["id"] })];
  // The digits of a bigint are how Go spells the float64 of that size.
  await plain.create("a", { go: 10n ** 17n, stock: { ore: [2n ** 53n], id: 2n ** 63n - 1n } });
  const session = await named.claim("a");
  await session.update((v) => (v.go = (v.go as number) * 1.5));
  await session.update((v) => ((v.stock as Fields).wood = -1.2345678901234567e19));
  await assert.rejects(session.update((v) => ((v.stock as Fields).id = 1e17)), { code: "invalid" });
  await session.release();
  assert.deepEqual((await named.get("a")).value, { go: 1.5e17, stock: { ore: [2 ** 53], id: 2n ** 63n - 1n, wood: -1.2345678901234567e19 } });
});

test("an integer keeps its digits however it was spelled", async (t) => {
  const kind = (await game(t)).custody.kind<Fields>(randomUUID(), { bigints: ["named"] });
  const set = { ids: "[9007199254740993.0,-1.234567890123456789e18]", named: "1e23" };
  const reply = await fetch(`${urls[0]}/custody.v1.CustodyService/Commit`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.CUSTODY_TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify({ transactions: [{ requestId: randomUUID(), writes: [{ on: { kind: kind.name, id: "a" }, schema: 0, set }] }] }),
  });
  assert.ok(reply.ok, await reply.text());
  assert.deepEqual((await kind.get("a")).value, { ids: [9007199254740993n, -1234567890123456789n], named: 10n ** 23n });
});

// TestTypeScriptPackage creates the star "sun", whose Mass and Rings[].Mass are float64 in Go.
test("a Go float is a number whatever its size", async (t) => {
  type Star = { Mass: number; Count: bigint; Rings: { Mass: number }[] };
  const stars = async () => (await game(t)).custody.kind<Star>("star");
  const sun = { Mass: 1e17, Count: 10n ** 17n, Rings: [{ Mass: -3e20 }] };
  assert.deepEqual((await (await stars()).get("sun")).value, sun);
  for await (const { value } of (await stars()).list({ prefix: "sun" })) assert.deepEqual(value, sun);
  await (await stars()).create("vega", sun);
  await assert.rejects((await stars()).create("rigel", { ...sun, Count: 1e17 as never }), { code: "invalid" });

  const { custody } = await game(t);
  const kind = custody.kind<Star>("star");
  await custody.tx([], async (tx) => ((await tx.record(kind, "vega")).Mass *= 2));
  const vega = await (await stars()).claimOrCreate("vega", sun);
  await vega.update((star) => (star.Rings[0].Mass += 1e20));
  await vega.updateField("Mass", (mass) => mass + 1e17);
  await vega.release();
  assert.deepEqual((await kind.get("vega")).value, { ...sun, Mass: 3e17, Rings: [{ Mass: -2e20 }] });
});
