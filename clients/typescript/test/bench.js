// The program that the benchmark drives. clients/README.md describes its commands.
import process from "node:process";
import { createInterface } from "node:readline";
import { Custody } from "custody-client";
import { openFeatures } from "./bench-features.js";

let custody;
let sessions;
let features = {};

const commands = {
  async connect({ urls, token, kind, amount }) {
    custody = await Custody.connect({ url: urls, token, leaseMs: 3_600_000, autosaveMs: 3_600_000 });
    const characters = custody.kind(kind, { floats: ["Position"] });
    sessions = await Promise.all(Array.from({ length: amount }, (_, i) => characters.claim(`p${String(i).padStart(8, "0")}`)));
  },
  update({ amount }) {
    for (let i = 0; i < amount; i++) sessions[0].tryUpdate((character) => character.Gold++);
  },
  field({ amount }) {
    for (let i = 0; i < amount; i++) sessions[0].tryUpdateField("Gold", (gold) => gold + 1);
  },
  save: ({ amount }) =>
    Promise.all(sessions.map(async (session) => {
      for (let i = 0; i < amount; i++) {
        await session.updateField("Bag", (bag) => bag.with(0, { ...bag[0], Count: bag[0].Count + 1 }));
        await session.save();
      }
    })),
  open: ({ kind }) => void (features = openFeatures(custody, kind)),
  close: () => custody.close(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  const result = await (features[command.op] ?? commands[command.op])({ amount: 0, ...command });
  process.stdout.write(`{"id": ${command.id}, "result": ${typeof result === "number" ? result : 0}}\n`);
}
process.exit();
