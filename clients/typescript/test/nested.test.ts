import assert from "node:assert/strict";
import { test } from "node:test";
import type { Session } from "custody-client";
import { type Player, game } from "./helpers.js";

const grants: Record<string, (session: Session<Player>) => void> = {
  update: (session) => void session.update((p) => p.items.push("sword")),
  updateField: (session) => void session.updateField("items", (items) => [...items, "sword"]),
  tryUpdate: (session) => session.tryUpdate((p) => p.items.push("sword")),
  "tryUpdateField, whose error is caught,": (session) => assert.throws(() => session.tryUpdateField("items", () => ["sword"]), { code: "invalid" }),
};

for (const [name, grant] of Object.entries(grants)) {
  test(`${name} inside an update of the same session changes nothing`, async (t) => {
    const { players, create } = await game(t);
    const ada = await players.claim(await create());
    const buy = ada.update((p) => {
      p.gold -= 10n;
      grant(ada);
    });
    await assert.rejects(buy, { code: "invalid", message: /inside an update/ });
    assert.deepEqual(ada.value, { gold: 10n, items: [] });
    await ada.update((p) => p.gold++);
    assert.equal(ada.value.gold, 11n);
  });
}
