import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";
import { CustodyError, type ErrorCode } from "./errors.js";
import type * as api from "./gen/custody/v1/custody_pb.js";
import type * as past from "./gen/custody/v1/history_pb.js";

/** A message as the server sends it, with every field but those messages that it may leave out. */
export type Whole<T> = T extends (infer Item)[] ? Whole<Item>[] : T extends object ? { [K in keyof T]-?: Whole<NonNullable<T[K]>> | Absent<K, T[K]> } : T;
type Absent<Name, Field> = Name extends "error" | "uniqueFields" | "redefinition" | "rules" | "key" ? (NonNullable<Field> extends string | unknown[] ? never : undefined) : never;
export type Plan = api.TransactionJson;
export type Write = api.WriteJson;
export type Outcome = Whole<api.OutcomeJson>;
export type UniqueFields = Whole<api.UniqueFieldsJson>;
export type Rules = Whole<api.RulesJson>;
export type WireRecord = Whole<api.RecordJson>;

interface Calls {
  RegisterHolder: [api.RegisterHolderRequestJson, api.RegisterHolderResponseJson];
  Sync: [api.SyncRequestJson, api.SyncResponseJson];
  RetireHolder: [api.RetireHolderRequestJson, api.RetireHolderResponseJson];
  Declare: [api.DeclareRequestJson, api.DeclareResponseJson];
  GetRules: [api.GetRulesRequestJson, api.GetRulesResponseJson];
  Claim: [api.ClaimRequestJson, api.ClaimResponseJson];
  Surrender: [api.SurrenderRequestJson, api.SurrenderResponseJson];
  Get: [api.GetRequestJson, api.GetResponseJson];
  List: [api.ListRequestJson, api.ListResponseJson];
  ListMail: [api.ListMailRequestJson, api.ListMailResponseJson];
  GetOnce: [api.GetOnceRequestJson, api.GetOnceResponseJson];
  Commit: [api.CommitRequestJson, api.CommitResponseJson];
  Find: [api.FindRequestJson, api.FindResponseJson];
  Count: [api.CountRequestJson, api.CountResponseJson];
  Rank: [api.RankRequestJson, api.RankResponseJson];
  ListPoints: [past.ListPointsRequestJson, past.ListPointsResponseJson];
  GetAt: [past.GetAtRequestJson, past.GetAtResponseJson];
  Erase: [past.EraseRequestJson, past.EraseResponseJson];
}
export type Method = keyof Calls;
export type Request<M extends Method> = Calls[M][0];
export type Reply<M extends Method> = Whole<Calls[M][1]>;

const HISTORY: Method[] = ["ListPoints", "GetAt", "Erase"];
/** Statuses that, before any reply of Custody's, suggest that the URL leads somewhere else. Later they come from a proxy in trouble. */
const MISDIRECTED = [400, 401, 403, 404, 405];
/** Node's codes for a certificate that it does not accept, and for a peer that does not speak TLS. */
const TLS_FAILURE = /CERT|^UNABLE_TO_|^INVALID_(CA|PURPOSE)$|^ERR_SSL_WRONG_VERSION|^EPROTO$/;

export function fromWire(error: Whole<api.ErrorJson>): CustodyError {
  return new CustodyError(error.code as ErrorCode, error.message, error);
}

/** Whether any instance has answered a client. */
export interface Contact {
  made: boolean;
}

/** One instance of the server. With HTTP/1.1 each call has a socket of its own, so no renewal queues behind a large save. */
export class Instance {
  readonly #url: string;
  readonly #web: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #headers: http.OutgoingHttpHeaders;
  readonly #contact: Contact;

  constructor(url: string, token: string, tls: https.AgentOptions | undefined, contact: Contact) {
    this.#contact = contact;
    this.#url = url.replace(/\/+$/, "");
    this.#web = url.startsWith("https:") ? https : http;
    this.#agent = new this.#web.Agent({ ...tls, keepAlive: true });
    this.#headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
  }

  /** Fails the calls in flight. */
  close(): void {
    this.#agent.destroy();
  }

  /** Sends a request once. Only a complete reply of Custody's can end a request, so any other failure says to repeat it. */
  async post<M extends Method>(method: M, body: string, timeoutMs: number, signal?: AbortSignal): Promise<Reply<M>> {
    const url = `${this.#url}/custody.v1.${HISTORY.includes(method) ? "HistoryService" : "CustodyService"}/${method}`;
    const request = this.#web.request(url, { method: "POST", agent: this.#agent, headers: this.#headers, signal }).on("error", () => {});
    const timer = setTimeout(() => request.destroy(new Error(`no reply within ${timeoutMs} ms`)), timeoutMs);
    let status = 0;
    let reply: { complete?: boolean; error?: Whole<api.ErrorJson> } | null;
    try {
      const [response] = (await once(request.end(body), "response")) as [http.IncomingMessage];
      status = response.statusCode ?? 0;
      reply = JSON.parse(await text(response)) as typeof reply;
      if (reply?.complete !== true) throw new Error("the reply is not Custody's");
    } catch (cause) {
      throw noAnswer(cause as NodeJS.ErrnoException, status, this.#contact);
    } finally {
      clearTimeout(timer);
    }
    this.#contact.made = true;
    if (reply.error) throw fromWire(reply.error);
    return reply as Reply<M>;
  }
}

function noAnswer(cause: NodeJS.ErrnoException, status: number, contact: Contact): CustodyError {
  const details = { repeat: true, cause };
  if (TLS_FAILURE.test(cause.code ?? "")) return new CustodyError("configuration", `custody: TLS failed: ${cause.message}; check the url and the option tls.ca`, details);
  const why = status ? `the reply, with status ${status}, is cut short or is not Custody's` : cause.message || cause.code;
  return new CustodyError(!contact.made && MISDIRECTED.includes(status) ? "configuration" : "unavailable", `custody: no answer from the server: ${why}`, details);
}
