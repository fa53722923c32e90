import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { type Player, game } from "./helpers.js";

type Fields = Record<string, unknown>;

test("a migration that returns a new value is refused", async (t) => {
  const { custody, players, create } = await game(t);
  const id = await create();
  const after = (migrate: (fields: Fields) => unknown) => custody.kind<Fields>("player", { migrations: [migrate] });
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

test("large floats stay numbers, and large integers keep their digits", async (t) => {
  const { custody } = await game(t);
  const name = randomUUID();
  const [plain, exact] = [custody.kind<Fields>(name), custody.kind<Fields>(name, { bigints: ["ids"] })];
  // The digits of a bigint are how Go spells the float64 of that size.
  await plain.create("a", { go: 10n ** 17n, floats: [1e16, -1.2345678901234567e19, 1e21], ids: [2n ** 53n, 2n ** 63n - 1n, 12345678901234567000n] });
  const session = await exact.claim("a");
  await session.update((v) => (v.go = (v.go as number) * 1.5));
  await assert.rejects(session.update((v) => (v.ids = [1e17])), { code: "invalid" });
  await session.release();
  const want = { go: 1.5e17, floats: [1e16, -1.2345678901234567e19, 1e21], ids: [2n ** 53n, 2n ** 63n - 1n, 12345678901234567000n] };
  assert.deepEqual((await exact.get("a")).value, want);
});
