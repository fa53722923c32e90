// internal/server's TestTypeScriptClient runs these tests, against the packed package and two real instances.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Custody, type Options } from "custody-client";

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

/** A way to the first instance that can lose replies, or be cut. */
export async function flaky(t: TestContext) {
  const state = { url: "", cut: (_method: string) => false, loseReplies: {} as Record<string, number>, calls: [] as string[] };
  const server = http.createServer(async (request, response) => {
    const method = request.url!.split("/").pop()!;
    state.calls.push(method);
    try {
      const body = await buffer(request);
      if (state.cut(method)) throw new Error("cut");
      const headers = { authorization: request.headers.authorization!, "content-type": request.headers["content-type"]! };
      const gone = new AbortController();
      response.on("close", () => gone.abort());
      const reply = await fetch(urls[0] + request.url!, { method: "POST", headers, body, signal: gone.signal });
      const answer = Buffer.from(await reply.arrayBuffer());
      if (state.cut(method) || state.loseReplies[method]-- > 0) throw new Error("lost");
      response.writeHead(reply.status, { "content-type": reply.headers.get("content-type")! }).end(answer);
    } catch {
      response.destroy();
    }
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  t.after(() => void (state.cut = () => false));
  state.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return state;
}
