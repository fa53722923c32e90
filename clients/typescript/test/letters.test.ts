import assert from "node:assert/strict";
import { test } from "node:test";
import { all, game } from "./helpers.js";

test("letters are migrated, and one that cannot be read blocks no other", async (t) => {
  const { custody, players, create } = await game(t);
  const id = await create();
  const older = players.mailbox<{ coins: number }>("pay");
  const rename = (fields: Record<string, unknown>) => {
    fields.gold = fields.coins;
    delete fields.coins;
  };
  const newer = players.mailbox<{ gold: number }>("pay", { migrations: [rename] });
  await custody.tx([], (tx) => tx.send(newer, id, { gold: 7 }));
  await custody.tx([], (tx) => tx.send(older, id, { coins: 5 }));
  assert.deepEqual((await all(newer.list(id))).map(({ value }) => value.gold).sort(), [5, 7]);

  const read: unknown[] = [];
  await assert.rejects(async () => {
    for await (const letter of older.list(id)) read.push(letter.value);
  }, { code: "schema", message: /schema 1/ });
  assert.deepEqual(read, [{ coins: 5 }]);
});
