import { once } from "node:events";
import http from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { TestContext } from "node:test";

/**
 * What to answer in place of the server: nothing at all, a reply of the proxy's own, or the first bytes of the server's reply
 * under a length that fits them.
 */
export type Fault = "drop" | { status: number; type?: string; body?: string } | { keep: (body: Buffer) => number };
type Rule = (method: string) => Fault | undefined;

/** Starts a proxy in front of a server. A fault from `before` keeps the request from the server, and one from `after` does not. */
export async function proxy(t: TestContext, target: string) {
  const state: { url: string; before?: Rule; after?: Rule } = { url: "" };
  const serve = async (request: http.IncomingMessage, response: http.ServerResponse) => {
    const method = request.url!.split("/").pop()!;
    const sent = await buffer(request);
    let reply = { status: 200, headers: { "content-type": request.headers["content-type"] } as http.IncomingHttpHeaders, body: Buffer.alloc(0) };
    let fault = state.before?.(method);
    if (!fault) {
      const onward = http.request(target + request.url!, { method: "POST", headers: { ...request.headers, "accept-encoding": "identity" } });
      response.on("close", () => response.writableEnded || onward.destroy());
      const [answer] = (await once(onward.on("error", () => {}).end(sent), "response")) as [http.IncomingMessage];
      reply = { status: answer.statusCode!, headers: answer.headers, body: await buffer(answer) };
      fault = state.after?.(method);
    }
    if (fault === "drop") return void response.destroy();
    if (fault && "keep" in fault) reply.body = reply.body.subarray(0, fault.keep(reply.body));
    else if (fault) reply = { status: fault.status, headers: { "content-type": fault.type ?? request.headers["content-type"] }, body: Buffer.from(fault.body ?? "") };
    delete reply.headers["transfer-encoding"];
    response.writeHead(reply.status, { ...reply.headers, "content-length": reply.body.length }).end(reply.body);
  };
  const server = http.createServer((request, response) => void serve(request, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  t.after(() => void (state.before = state.after = undefined));
  state.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return state;
}

/** Returns a rule that applies a fault to the next call of a method. */
export function next(method: string, fault: Fault): Rule {
  let due = true;
  return (called) => (called === method && due ? ((due = false), fault) : undefined);
}

export const faults: Record<string, Fault> = {
  ...Object.fromEntries([200, 204, 302, 400, 401, 403, 404, 409, 413, 429, 500, 502, 504].map((status) => [`an empty ${status}`, { status }])),
  "a dropped connection": "drop",
  "a page": { status: 200, type: "text/html", body: "<h1>Please sign in</h1>" },
  "an empty object": { status: 200, type: "application/json", body: "{}" },
  "an empty outcome": { status: 200, body: '{"outcomes": [{}]}' },
  "a gateway's error": { status: 400, type: "application/json", body: '{"code": "invalid_argument", "message": "blocked"}' },
  "an emptied body": { keep: () => 0 },
  "half a body": { keep: (body) => body.length >> 1 },
  "all but the last byte": { keep: (body) => body.length - 1 },
};
