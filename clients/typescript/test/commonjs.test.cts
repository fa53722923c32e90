import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { test } from "node:test";
import { Custody, CustodyError } from "custody-client";
import { CustodyService } from "custody-client/proto";

// This file is compiled to CommonJS, so its imports are calls of require.
test("the package works from CommonJS", async (t) => {
  const custody = await Custody.connect({ url: process.env.CUSTODY_URLS!.split(","), token: process.env.CUSTODY_TOKEN! });
  t.after(() => custody.close());
  const kind = custody.kind<{ gold: bigint }>(randomUUID());
  await kind.create("a", { gold: 2n ** 63n - 1n });
  assert.deepEqual((await kind.claim("a")).value, { gold: 2n ** 63n - 1n });
  await assert.rejects(kind.get("b"), CustodyError);
  assert.equal(CustodyService.typeName, "custody.v1.CustodyService");
});
