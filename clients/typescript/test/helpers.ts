// TestTypeScriptPackage in internal/testing/clients runs these tests, against the packed package and a real server.
import { randomUUID } from "node:crypto";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Custody, type Options } from "custody-client";
import { proxy } from "./proxy.js";

export const urls = process.env.CUSTODY_URLS!.split(",");

export interface Player {
  gold: bigint;
  items: string[];
}

/** Connects a game server that is closed after the test. */
export async function game(t: TestContext, options: Partial<Options> = {}) {
  const custody = await Custody.connect({ url: urls, token: process.env.CUSTODY_TOKEN!, autosaveMs: 600_000, onError() {}, ...options });
  t.after(() => custody.close().catch(() => {}));
  const players = custody.kind<Player>("player", { bigints: ["gold"] });
  const create = async (items: string[] = []) => {
    const id = randomUUID();
    await players.create(id, { gold: 10n, items });
    return id;
  };
  return { custody, players, create, gifts: players.mailbox<string>("gifts") };
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

export async function until(check: () => boolean | Promise<boolean>): Promise<void> {
  while (!(await check())) await sleep(5);
}

export function signal<T = void>() {
  let fire!: (value: T) => void;
  return { fired: new Promise<T>((resolve) => (fire = resolve)), fire };
}

/** A way to the first instance that can lose replies, replace those of one method with a refusal, or be cut. */
export async function flaky(t: TestContext) {
  const state = { url: "", refuse: "", cut: (() => false) as (method: string) => boolean, loseReplies: {} as Record<string, number>, calls: [] as string[] };
  const way = await proxy(t, urls[0]);
  way.before = (method) => {
    state.calls.push(method);
    return state.cut(method) ? "drop" : undefined;
  };
  const refusal = { status: 401, body: JSON.stringify({ complete: true, error: { code: "unauthenticated", message: "revoked" } }) };
  way.after = (method) => (state.cut(method) || state.loseReplies[method]-- > 0 ? "drop" : method === state.refuse ? refusal : undefined);
  state.url = way.url;
  return state;
}

/** A promise that never settles. */
export const forever = () => new Promise<never>(() => {});
