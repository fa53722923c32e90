import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { test } from "node:test";
import { Custody, CustodyError, type Session } from "custody-client";
import { type Player, all, game, until, urls } from "./helpers.js";
import { faults, next, proxy } from "./proxy.js";

test("a trade has only the outcome that the server states", async (t) => {
  const way = await proxy(t, urls[0]);
  const { custody, players, create } = await game(t, { url: way.url });
  for (const when of ["before", "after"] as const) {
    for (const [name, fault] of Object.entries(faults)) {
      const [ada, bob] = await Promise.all([["sword"], []].map(async (items) => players.claim(await create(items))));
      way[when] = next("Commit", fault);
      await custody.tx([ada, bob], (tx) => tx.edit(bob).items.push(tx.edit(ada).items.pop()!));
      await ada.update((p) => p.gold++);
      await ada.save();
      const stored = [(await players.get(ada.id)).value, (await players.get(bob.id)).value];
      assert.deepEqual(stored, [{ gold: 11n, items: [] }, { gold: 10n, items: ["sword"] }], `${name}, ${when}`);
    }
  }
});

test("no replaced reply passes for the answer to a claim or a read", async (t) => {
  const way = await proxy(t, urls[0]);
  const { custody } = await game(t, { url: way.url });
  const kind = custody.kind<{ n: number }>(randomUUID());
  const box = kind.mailbox<string>("box");
  await Promise.all(["a", "b"].map((id) => kind.create(id, { n: 1 })));
  await custody.once(kind.name, null, [], (tx) => (tx.send(box, "a", "x"), tx.send(box, "a", "y"), "first"));
  const calls: Record<string, [() => Promise<unknown>, unknown]> = {
    List: [async () => (await all(kind.list())).map(({ id }) => id), ["a", "b"]],
    ListMail: [async () => (await all(box.list("a"))).map(({ value }) => value).sort(), ["x", "y"]],
    Get: [async () => (await kind.get("a")).value, { n: 1 }],
    GetOnce: [() => custody.once(kind.name, null, [], () => assert.fail("it ran again")), "first"],
    Claim: [async () => (await kind.claim("b", { waitMs: 0 })).release(), undefined],
  };
  for (const [method, [call, want]] of Object.entries(calls)) {
    for (const [name, fault] of Object.entries(faults)) {
      way.after = next(method, fault);
      assert.deepEqual(await call(), want, `${method}: ${name}`);
    }
  }
});

test("a commit that is never answered is not reported as failed", async (t) => {
  const way = await proxy(t, urls[0]);
  const { players } = await game(t, { url: way.url, patienceMs: 1500 });
  way.after = (method) => (method === "Commit" ? { status: 403 } : undefined);
  await assert.rejects(players.create(randomUUID(), { gold: 0n, items: [] }), { code: "outcome_unknown" });
});

test("an autosave does not take another write's version for its own", async (t) => {
  const { players, create } = await game(t, { autosaveMs: 20 });
  const ada = await players.claim(await create());
  const write = { on: { lease: ada.lease, version: String((await players.get(ada.id)).version) }, schema: 0, set: { gold: "99" } };
  const headers = { authorization: `Bearer ${process.env.CUSTODY_TOKEN}`, "content-type": "application/json" };
  await fetch(`${urls[0]}/custody.v1.CustodyService/Commit`, { method: "POST", headers, body: JSON.stringify({ transactions: [{ requestId: randomUUID(), writes: [write] }] }) });
  await ada.update((p) => p.gold++);
  assert.equal((await ada.done).code, "lost");
});

test("a wrong URL or an untrusted certificate is named at once", async (t) => {
  const token = process.env.CUSTODY_TOKEN!;
  // Repeats would outlast the test's time limit.
  const patienceMs = 600_000;
  await assert.rejects(Custody.connect({ url: process.env.CUSTODY_TLS_URL!, token, patienceMs }), { code: "configuration", message: /certificate.*tls\.ca/ });
  await assert.rejects(Custody.connect({ url: `${urls[0]}/elsewhere`, token, patienceMs }), { code: "configuration" });
  await game(t, { url: [process.env.CUSTODY_TLS_URL!, urls[0]] });
});

/** Returns a source of whole numbers below a bound. */
function random(seed: string): (below: number) => number {
  let drawn = 0;
  return (below) => createHash("sha256").update(`${seed}/${drawn++}`).digest().readUInt32BE() % below;
}

test("two servers trade, save, claim and list through a proxy that replaces replies", async (t) => {
  const seed = process.env.CUSTODY_SEED ?? "1";
  t.diagnostic(`CUSTODY_SEED=${seed}`);
  const name = randomUUID();
  const open = async (url: string) => {
    const { custody } = await game(t, { url, autosaveMs: 10 });
    const kind = custody.kind<Player>(name, { bigints: ["gold"] });
    return { custody, kind, gifts: kind.mailbox<string>("gifts"), notes: kind.mailbox<string>("notes"), held: new Map<string, Session<Player>>() };
  };
  const ways = await Promise.all(urls.map((url) => proxy(t, url)));
  const [audit, ...servers] = await Promise.all([urls[0], ...ways.map(({ url }) => url)].map(open));

  // More than a page of each stays throughout, while other records come and go between them.
  const ids = ["p0", "p1", "p2", "p3", "p4", "p5"];
  const lasting = Array.from({ length: 130 }, (_, i) => `r${i}`);
  const items = ids.flatMap((id) => [`${id}a`, `${id}b`, `${id}c`]);
  await audit.custody.tx([], (tx) => {
    for (const id of [...ids, ...lasting]) tx.create(audit.kind, id, { gold: 0n, items: items.filter((item) => item.startsWith(id)) });
  });
  await audit.custody.tx([], (tx) => lasting.forEach((note) => tx.send(audit.notes, "r0", note)));

  const kinds = Object.values(faults);
  let replaced = 0;
  for (const [i, way] of ways.entries()) {
    const draw = random(`${seed}/proxy${i}`);
    way.before = way.after = () => (draw(8) === 0 ? (replaced++, kinds[draw(kinds.length)]) : undefined);
  }
  const earned = new Map(ids.map((id) => [id, 0n]));
  const done = new Map<string, number>();
  const play = async (server: typeof audit, player: string) => {
    const { custody, kind, gifts, notes, held } = server;
    const draw = random(`${seed}/${player}`);
    const hold = async (id: string) => {
      if (!held.has(id) || held.get(id)!.ended) held.set(id, await kind.claim(id));
      return held.get(id)!;
    };
    const actions: Record<string, (a: string, b: string) => Promise<unknown>> = {
      async trade(a, b) {
        const [from, to] = [await hold(a), await hold(b)];
        await custody.tx([from, to], (tx) => tx.edit(to).items.push(...tx.edit(from).items.splice(0, 1)));
      },
      async post(a, b) {
        const from = await hold(a);
        await custody.tx([from], (tx) => tx.edit(from).items.splice(0, 1).forEach((item) => tx.send(gifts, b, item)));
      },
      async collect(a) {
        const to = await hold(a);
        const letters = await all(gifts.list(a));
        await custody.tx([to], (tx) => tx.edit(to).items.push(...letters.map((letter) => tx.take(gifts, a, letter))));
      },
      async save(a) {
        const session = await hold(a);
        await session.update((p) => p.gold++);
        earned.set(a, earned.get(a)! + 1n);
        const { gold } = session.value;
        if (draw(2) === 0) await session.save();
        else await until(async () => (await audit.kind.get(a)).value.gold >= gold);
        assert.ok((await audit.kind.get(a)).value.gold >= gold, "an acknowledged save is stored");
      },
      release: async (a) => (await hold(a)).release(),
      async churn() {
        const id = `r${draw(130)}-${player}`;
        await kind.create(id, { gold: 0n, items: [] });
        await kind.delete(await kind.get(id));
      },
      async list() {
        assert.deepEqual((await all(kind.list())).map(({ id }) => id).filter((id) => !id.includes("-")), [...ids, ...lasting].sort());
        assert.deepEqual((await all(notes.list("r0"))).map(({ value }) => value).sort(), lasting.toSorted());
      },
    };
    const names = Object.keys(actions);
    for (let step = 0; step < 60; step++) {
      const [action, a] = [names[draw(names.length)], draw(ids.length)];
      try {
        await actions[action](ids[a], ids[(a + 1 + draw(ids.length - 1)) % ids.length]);
        done.set(action, (done.get(action) ?? 0) + 1);
      } catch (error) {
        // The other server may take any record at any moment.
        if (!(error instanceof CustodyError && error.code === "handed_off")) throw error;
      }
    }
    return names;
  };
  const [names] = await Promise.all(servers.map((server, i) => play(server, `s${i}`)));
  await Promise.all(servers.map(({ custody }) => custody.close()));

  const found: string[] = [];
  for (const id of ids) {
    const { value } = await audit.kind.get(id);
    assert.equal(value.gold, earned.get(id), `the gold of ${id}`);
    found.push(...value.items, ...(await all(audit.gifts.list(id))).map(({ value }) => value));
  }
  assert.deepEqual(found.sort(), items);
  assert.deepEqual([...done.keys()].sort(), names.sort(), "every action succeeded at least once");
  assert.ok(replaced > 20, `only ${replaced} replies were replaced`);
  t.diagnostic(`${replaced} replies replaced`);
});
