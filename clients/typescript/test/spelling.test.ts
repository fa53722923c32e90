import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { game } from "./helpers.js";

type Fields = Record<string, unknown>;

test("a field that only looks unchanged is refused or stored", async (t) => {
  const kind = (await game(t)).custody.kind<{ box: Fields }>(randomUUID());
  const box = { empty: {}, list: [1], point: { x: 1, y: 2 }, none: null };
  await kind.create("a", { box });
  const session = await kind.claim("a");
  class Point {
    x = 1;
    y = 2;
  }
  const refused: [Fields, RegExp][] = [
    [{ empty: new Map() }, /\.box\.empty cannot/],
    [{ point: new Point() }, /\.box\.point cannot/],
    [{ list: Object.assign([1], { extra: 2 }) }, /\.box\.list\[extra\] cannot/],
    [{ list: new Array(1) }, /\.box\.list\[0\] cannot/],
    [{ none: NaN }, /\.box\.none cannot/],
  ];
  for (const [change, message] of refused) await assert.rejects(session.update((v) => void Object.assign(v.box, change)), { code: "invalid", message });

  for (const change of [{ empty: [] }, { list: { 0: 1 } }, { point: { y: 2, x: 1 } }, { none: {} }]) {
    await session.update((v) => void Object.assign(v.box, change));
    await session.save();
    assert.equal(JSON.stringify((await kind.get("a")).value.box), JSON.stringify(Object.assign(box, change)));
  }
});

test("every character survives in text and in keys, and half of a pair is refused", async (t) => {
  const kind = (await game(t)).custody.kind<{ map: Fields }>(randomUUID(), { bigints: ["gold"] });
  const texts = [...Array.from({ length: 256 }, (_, i) => String.fromCharCode(i)), "\u2028", "\ud7ff", "\ue000", "\uffff", "🐄", "__proto__"];
  const map = (gold: bigint) => Object.fromEntries(texts.map((text) => [text, { text, gold }]));
  await kind.create("a", { map: map(1n) });
  const session = await kind.claim("a");
  await session.update((v) => Object.values(v.map).forEach((entry) => (entry as { gold: bigint }).gold++));
  for (const half of [{ "\ud83d": 1 }, { text: "\udc04" }]) await assert.rejects(session.update((v) => void (v.map = half)), { message: /surrogate/ });
  await session.release();
  assert.deepEqual((await kind.get("a")).value, { map: map(2n) });
});
