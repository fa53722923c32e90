import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { flaky, game, until, urls } from "./helpers.js";
import { next, proxy } from "./proxy.js";

test("a claim that was given up during an outage is surrendered after it", async (t) => {
  const link = await flaky(t);
  const { players, create } = await game(t);
  const id = await create();
  const picky = (await game(t, { url: link.url, patienceMs: 2000 })).custody.kind("player", { validate: () => false });
  const began = performance.now();
  link.cut = (method) => method === "Surrender";
  await assert.rejects(picky.claim(id), { code: "invalid" });
  await until(() => performance.now() - began > 3000);
  link.cut = () => false;
  const deadline = performance.now() + 20_000;
  await until(async () => (await players.get(id)).holder === "" || performance.now() > deadline);
  assert.equal((await players.get(id)).holder, "");
});

test("a claim that its own process has lost track of does not lock that process out", async (t) => {
  const link = await flaky(t);
  const { players, create } = await game(t, { url: link.url, leaseMs: 2000 });
  const id = await create();
  // The claim commits, and then only a refusal of the whole call reaches the client.
  link.refuse = "Claim";
  await assert.rejects(players.claim(id), { code: "unauthenticated" });
  link.refuse = "";
  let session;
  for (let tries = 0; tries < 15 && !session; tries++) session = await players.claim(id, { waitMs: 1000 }).catch(() => undefined);
  assert.ok(session);
});

test("a call that is refused for one transaction's sake costs the others nothing", async (t) => {
  const { players, create } = await game(t);
  const [ada, other] = [await players.claim(await create()), await players.get(await create())];
  await ada.update((p) => p.gold++);
  // No 64-bit field takes this version, so the server cannot even decode the call.
  const [saved, bad] = await Promise.allSettled([ada.save(), players.delete({ ...other, version: 2n ** 70n })]);
  assert.deepEqual([saved.status, bad.status, ada.ended], ["fulfilled", "rejected", undefined]);
  assert.equal((await players.get(ada.id)).value.gold, 11n);
});

test("a save that can never succeed ends its session, and says why", async (t) => {
  const [way, errors] = [await proxy(t, urls[0]), [] as unknown[]];
  const { players, create } = await game(t, { url: way.url, onError: (error) => errors.push(error) });
  const ada = await players.claim(await create());
  await ada.update((p) => p.gold++);
  const error = { code: "exists", message: "bob has that name", kind: "player", id: ada.id };
  way.before = next("Commit", { status: 200, body: JSON.stringify({ complete: true, outcomes: [{ error }] }) });
  await assert.rejects(ada.release(), { code: "lost", message: /bob has that name/ });
  assert.ok(errors.includes(ada.ended));
  await until(async () => (await players.get(ada.id)).holder === "");
});

test("a type is declared again after an outage", async (t) => {
  const link = await flaky(t);
  const { custody } = await game(t, { url: link.url, leaseMs: 500 });
  await custody.kind(randomUUID()).declare({ type: "object" });
  link.cut = () => true;
  link.calls = [];
  await until(() => link.calls.includes("Sync"));
  link.cut = () => false;
  await until(() => link.calls.includes("Declare") || link.calls.length > 40);
  assert.ok(link.calls.includes("Declare"));
});

test("a migration whose result could not be saved gives up the claim", async (t) => {
  const { custody } = await game(t);
  const name = randomUUID();
  await custody.kind(name).create("ada", { level: 1 });
  const kind = custody.kind(name, { migrations: [(fields) => void (fields.level = "one")] });
  await kind.declare({ properties: { level: { type: "integer" } } });
  await assert.rejects(kind.claim("ada"), { code: "schema", message: /"level" must be a whole number/ });
  assert.equal((await kind.get("ada")).holder, "");
});

test("the limit of size counts the parts as they are stored", async (t) => {
  const { custody } = await game(t);
  const kind = randomUUID();
  const write = { on: { kind, id: "ada" }, schema: 0, set: { padded: `[${" ".repeat(15 << 20)}]` } };
  await fetch(`${urls[0]}/custody.v1.CustodyService/Commit`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.CUSTODY_TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify({ transactions: [{ requestId: kind, writes: [write] }] }),
  });
  const ada = await custody.kind<{ text: string }>(kind).claim("ada");
  await assert.rejects(ada.updateField("text", () => "a".repeat(2 << 20)), { code: "invalid" });
  await ada.updateField("text", () => "a");
  await ada.release();
});
