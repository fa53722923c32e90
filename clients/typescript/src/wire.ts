import type { Agent } from "node:http";
import { type Client, createClient } from "@connectrpc/connect";
import { createConnectTransport, createGrpcWebTransport } from "@connectrpc/connect-node";
import { CustodyService, type Outcome, type Transaction } from "./gen/custody/v1/custody_pb.js";

export type Rpc = Client<typeof CustodyService>;

/**
 * Returns a client of one instance whose calls succeed only with a whole reply from Custody.
 *
 * An empty body is a valid protobuf message, and so is one that was cut between two fields. Where the request says what
 * the reply must hold, that is checked. The other calls use gRPC-Web, whose replies end with a status.
 */
export function dial(baseUrl: string, agent: Agent): Rpc {
  // With HTTP/1.1 each call has a socket of its own, so no heartbeat queues behind a large save.
  const options = { baseUrl, httpVersion: "1.1", nodeOptions: { agent } } as const;
  const plain = createClient(CustodyService, createConnectTransport(options));
  return {
    ...createClient(CustodyService, createGrpcWebTransport(options)),
    registerHolder: (request, o) => whole(plain.registerHolder(request, o), ({ heartbeatMs }) => heartbeatMs > 0),
    claim: (request, o) => whole(plain.claim(request, o), ({ lease, record }) => lease !== "" && record?.id === request.id),
    get: (request, o) => whole(plain.get(request, o), ({ record }) => record?.id === request.id),
    verify: (request, o) => whole(plain.verify(request, o), ({ standings }) => standings.length === request.leases?.length),
    commit: (request, o) => whole(plain.commit(request, o), ({ outcomes }) => outcomes.length === request.transactions?.length),
  };
}

async function whole<R>(call: Promise<R>, complete: (reply: R) => boolean): Promise<R> {
  const reply = await call;
  if (!complete(reply)) throw new Error("the reply is incomplete");
  return reply;
}

/** Reports whether an outcome says what became of a transaction. */
export function decides({ error, replayedResult, writes, letterIds }: Outcome, transaction: Transaction): boolean {
  if (error) return error.code !== "" && !error.repeat;
  if (replayedResult) return transaction.once !== undefined;
  return writes.length === transaction.writes.length && letterIds.length === transaction.sends.length;
}
