import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Custody, type CustodyError, type Tx } from "custody-client";
import { type Player, all, flaky, game, signal, until, urls } from "./helpers.js";

test("records keep exact values, under a version check", async (t) => {
  const kind = (await game(t)).custody.kind<Record<string, unknown>>(randomUUID());
  const value = { big: -(2n ** 63n), small: 7, half: 0.5, huge: 1e300, text: "é\0\u{1F5E1}\"", nested: JSON.parse('{"__proto__":[null,true]}') as unknown };
  await kind.create("a", value);
  await assert.rejects(kind.create("a", {}), { code: "exists", id: "a" });
  const first = await kind.get("a");
  assert.deepEqual(first.value, value);
  await kind.put({ ...first, value: { small: 8 } });
  await assert.rejects(kind.put(first), { code: "conflict" });
  await Promise.all(Array.from({ length: 120 }, (_, i) => kind.create(`b${i}`, {})));
  assert.equal((await all(kind.list({ prefix: "b" }))).length, 120);
  const second = await kind.get("a");
  assert.deepEqual(second.value, { small: 8 });
  await kind.delete(second);
  await assert.rejects(kind.get("a"), { code: "not_found" });
  await assert.rejects(kind.get("\ud800"), { code: "invalid" });
});

test("an update that could not be saved changes nothing", async (t) => {
  const kind = (await game(t)).custody.kind<Record<string, unknown>>(randomUUID(), { validate: (v) => assert.notEqual(v.n, -1) });
  await kind.create("a", { n: 1 });
  const session = await kind.claim("a");
  const loop: unknown[] = [];
  loop.push(loop);
  for (const bad of [NaN, 2 ** 53, new Map(), new Date(), [undefined], () => {}, "\ud800", loop, "x".repeat(16 << 20), -1]) {
    assert.throws(() => session.tryUpdate((v) => (v.n = bad)), { code: "invalid" });
  }
  assert.throws(() => session.tryUpdate(async (v) => (v.n = await Promise.resolve(2))), { code: "invalid" });
  const kept = [1];
  assert.deepEqual(session.value, { n: 1 });
  session.tryUpdate((v) => (v.n = kept));
  kept.push(2);
  assert.deepEqual(session.value, { n: [1] });
  assert.throws(() => (session.value.n as number[]).push(3), TypeError);
});

test("migrations run on load, and older servers are refused", async (t) => {
  const { custody } = await game(t);
  const [players, id] = [custody.kind<Player>(randomUUID()), "ada"];
  await players.create(id, { gold: 10n, items: [] });
  const migrate = (fields: Record<string, unknown>) => {
    fields.coins = fields.gold;
    delete fields.gold;
  };
  const newer = custody.kind<{ coins: number; items: string[] }>(players.name, { migrations: [migrate] });
  const session = await newer.claim(id);
  await session.update((p) => p.items.push("map"));
  await session.release();
  assert.deepEqual((await newer.get(id)).value, { coins: 10, items: ["map"] });
  await assert.rejects(players.claim(id), { code: "schema" });
  await assert.rejects(players.get(id), { code: "schema" });
});

test("autosave batches, and survives a lost reply", async (t) => {
  const link = await flaky(t);
  const { players, create } = await game(t, { url: link.url, autosaveMs: 20 });
  const sessions = await Promise.all(Array.from({ length: 8 }, async () => players.claim(await create())));
  link.calls = [];
  for (const gold of [11n, 12n, 13n]) {
    link.loseReplies.Commit = gold === 12n ? 1 : 0;
    for (const session of sessions) session.tryUpdate((p) => (p.gold = gold));
    for (const { id } of sessions) await until(async () => (await players.get(id)).value.gold === gold);
    if (gold === 11n) assert.equal(link.calls.filter((method) => method === "Commit").length, 1);
    await Promise.all(sessions.map((session) => session.save()));
  }
  for (const session of sessions) {
    assert.equal(session.ended, undefined);
    assert.equal((await players.get(session.id)).version, 5n);
  }
});

test("a handoff loses nothing", async (t) => {
  const [one, two] = [await game(t, { name: "one" }), await game(t, { url: urls[1] })];
  const id = await one.create();
  const old = await one.players.claim(id, { onWanted: (session) => session.update((p) => p.items.push("last")) });
  await old.update((p) => p.gold++);
  await assert.rejects(two.players.claim(id, { waitMs: 0 }), { code: "held", holder: "one" });
  assert.deepEqual((await two.players.claim(id)).value, { gold: 11n, items: ["last"] });
  assert.equal((await old.done).code, "handed_off");
  await assert.rejects(old.update(() => {}), { code: "handed_off" });
});

test("claimants that race each get the record in turn", async (t) => {
  const servers = [await game(t), await game(t, { url: urls[1] })];
  const id = await servers[0].create();
  const onWanted = (session: { update(change: (p: Player) => void): Promise<void> }) => session.update((p) => p.gold++);
  await Promise.all([0, 1, 0, 1, 0, 1].map((i) => servers[i].players.claim(id, { onWanted })));
  for (const { custody } of servers) await custody.close();
  assert.equal((await (await game(t)).players.get(id)).value.gold, 16n);
});

test("transactions are whole, and rerun on conflicts", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, bob, bank] = [await players.claim(await create()), await players.claim(await create()), await create()];
  const pay = (from: typeof ada, to: typeof ada) =>
    custody.tx([from, to], (tx) => {
      tx.edit(from).gold--;
      tx.edit(to).gold++;
      assert.throws(() => from.tryUpdate(() => {}), { code: "busy" });
    });
  await Promise.all([pay(ada, bob), pay(bob, ada), pay(ada, bob), ada.update((p) => p.items.push("hat"))]);
  await assert.rejects(
    custody.tx([ada], (tx) => {
      tx.edit(ada).gold = 0n;
      tx.create(players, bank, { gold: 0n, items: [] });
    }),
    { code: "exists" },
  );
  assert.deepEqual([ada.value, bob.value.gold], [{ gold: 9n, items: ["hat"] }, 11n]);

  await Promise.all(Array.from({ length: 8 }, () => custody.tx([], async (tx) => (await tx.record(players, bank)).gold++)));
  assert.equal((await players.get(bank)).value.gold, 18n);
  const fresh = randomUUID();
  const upsert = (tx: Tx) => tx.record(players, fresh).then((p) => void p.gold++, () => tx.create(players, fresh, { gold: 1n, items: [] }));
  await Promise.all([custody.tx([], upsert), custody.tx([], upsert)]);
  assert.equal((await players.get(fresh)).value.gold, 2n);
  await assert.rejects(custody.tx([], (tx) => tx.record(players, ada.id)), { code: "held" });

  await custody.tx([ada, bob], (tx) => (tx.release(ada), tx.delete(bob)));
  assert.deepEqual([ada.ended?.code, (await players.get(ada.id)).value.items], ["released", ["hat"]]);
  await assert.rejects(players.get(bob.id), { code: "not_found" });
});

test("lost replies apply nothing twice", async (t) => {
  const link = await flaky(t);
  const { custody, players, create, gifts } = await game(t, { url: [link.url, link.url] });
  link.loseReplies = { Commit: 2, Claim: 2 };
  const ada = await players.claim(await create());
  link.loseReplies.Commit = 2;
  await custody.tx([ada], (tx) => {
    tx.edit(ada).gold--;
    tx.send(gifts, ada.id, "coin");
  });
  const letters = await all(gifts.list(ada.id));
  assert.deepEqual([ada.value.gold, letters.map(({ value }) => value), (await players.get(ada.id)).version], [9n, ["coin"], 3n]);
  const take = () => custody.tx([ada], (tx) => tx.edit(ada).items.push(tx.take(gifts, ada.id, letters[0])));
  await take();
  await assert.rejects(take(), { code: "not_found" });
  assert.deepEqual(ada.value.items, ["coin"]);
});

test("a commit in doubt keeps its sessions until it is settled", async (t) => {
  const link = await flaky(t);
  const { custody, players, create } = await game(t, { url: link.url, patienceMs: 1500 });
  const ada = await players.claim(await create());
  link.loseReplies.Commit = Infinity;
  await assert.rejects(custody.tx([ada], (tx) => tx.edit(ada).gold++), { code: "outcome_unknown" });
  assert.throws(() => ada.tryUpdate(() => {}), { code: "busy" });
  link.loseReplies.Commit = 0;
  await until(() => ada.value.gold === 11n);
  await ada.update((p) => p.gold++);
  await ada.save();
  assert.equal((await players.get(ada.id)).value.gold, 12n);
});

test("once commits once", async (t) => {
  const { custody, players, create } = await game(t);
  const [ada, key] = [await players.claim(await create()), randomUUID()];
  const buy = (price: bigint) =>
    custody.once(key, { price }, [ada], (tx) => {
      assert.ok(tx.edit(ada).gold >= price);
      return { left: (tx.edit(ada).gold -= price) };
    }, { bigints: ["left"] });
  assert.deepEqual([...(await Promise.all([buy(7n), buy(7n)])), await buy(7n)], Array(3).fill({ left: 3n }));
  assert.equal(ada.value.gold, 3n);
  await assert.rejects(buy(1n), { code: "key_reused" });
});

test("a holder that was cut off learns what it lost", async (t) => {
  const link = await flaky(t);
  const errors: unknown[] = [];
  const [one, two] = [await game(t, { url: link.url, leaseMs: 200, maxUnsavedMs: 100, onError: (e) => errors.push(e) }), await game(t)];
  const [taken, kept] = [await one.players.claim(await one.create()), await one.players.claim(await one.create())];
  link.cut = () => true;
  await kept.update((p) => p.gold++);
  await two.players.claim(taken.id);
  await until(() => kept.update(() => {}).then(() => false, ({ code }: CustodyError) => code === "unavailable"));
  link.cut = () => false;
  assert.equal((await taken.done).code, "lost");
  await kept.release();
  assert.equal((await two.players.get(kept.id)).value.gold, 11n);
  assert.ok(errors.length > 0);
});

test("calls move to the next instance, and close names what it could not save", async (t) => {
  const link = await flaky(t);
  const [both, lone] = [await game(t, { url: [link.url, urls[1]] }), await game(t, { url: link.url, patienceMs: 1500, graceMs: 1 })];
  const [ada, bob] = [await both.players.claim(await both.create()), await lone.players.claim(await lone.create())];
  link.cut = () => true;
  for (const session of [ada, bob]) await session.update((p) => p.gold++);
  await both.custody.close();
  const { value, holder } = await (await game(t)).players.get(ada.id);
  assert.deepEqual([value.gold, holder], [11n, ""]);
  await assert.rejects(lone.custody.close(), ({ errors }: AggregateError) => (errors[0] as CustodyError).id === bob.id);
  await assert.rejects(both.players.claim(ada.id), { code: "unavailable" });
});

test("a bad token or option is named", async () => {
  await assert.rejects(Custody.connect({ url: urls, token: "custody_nobody_x" }), { code: "unauthenticated" });
  await assert.rejects(Custody.connect({ url: "localhost:7480", token: "x" }), /url must/);
  await assert.rejects(Custody.connect({ url: urls, token: "x", leaseMs: -1 }), /leaseMs/);
});

// The other side of this is in TestTypeScriptPackage.
test("a handoff from Go, a trade with it by mail, and a handoff back", async (t) => {
  const { custody, players, gifts } = await game(t);
  const offers = players.mailbox<{ from: string; gold: bigint }>("offers");
  const mail = signal();
  const ada = await players.claim("ada", { onMail: () => mail.fire() });
  assert.equal(ada.value.gold, 2n ** 63n - 1n);
  await custody.tx([ada], (tx) => {
    tx.edit(ada).gold -= 2n ** 53n + 1n;
    tx.send(offers, "bob", { from: "ada", gold: 2n ** 53n + 1n });
  });
  await mail.fired;
  const [letter] = await all(gifts.list("ada"));
  await custody.tx([ada], (tx) => {
    tx.edit(ada).items.push(tx.take(gifts, "ada", letter));
    tx.send(gifts, "bob", "thanks");
  });
  assert.equal((await ada.done).code, "handed_off");
});
