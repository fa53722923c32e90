import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import http from "node:http";
import https from "node:https";
import { type MessageInitShape, create, toBinary } from "@bufbuild/protobuf";
import type { CallOptions } from "@connectrpc/connect";
import { backOff } from "exponential-backoff";
import { CustodyError, fromCall, fromWire, hasCode } from "./errors.js";
import { type Outcome, type Transaction, TransactionSchema } from "./gen/custody/v1/custody_pb.js";
import { type Rpc, decides, dial } from "./wire.js";

/** Well within the time for which the server remembers a request ID. */
const REPEAT_MS = 10 * 60_000;
/** Longer than the server waits for a locked record. */
const ATTEMPT_MS = 15_000;
const BATCH_TRANSACTIONS = 500;
const BATCH_BYTES = 4 << 20;
const MAX_BODY = (40 << 20) - 16;

export type Plan = Omit<Exclude<MessageInitShape<typeof TransactionSchema>, Transaction>, "requestId">;
export type Write = NonNullable<Plan["writes"]>[number];
type Call<R> = (rpc: Rpc, options: CallOptions) => Promise<R>;

interface Queued {
  transaction: Transaction;
  resolve: (outcome: Outcome) => void;
  reject: (error: unknown) => void;
}

/** Link makes calls: it moves to the next instance after a failure, repeats safely, and batches commits. */
export class Link {
  readonly #agents: http.Agent[] = [];
  readonly #instances: Rpc[];
  readonly #headers: Record<string, string>;
  readonly #closing = new AbortController();
  readonly #prefix = randomUUID();
  #current = 0;
  #requests = 0;
  #queue: Queued[] = [];

  constructor(urls: readonly string[], token: string, tls: https.AgentOptions | undefined, readonly patienceMs: number) {
    this.#headers = { authorization: `Bearer ${token}` };
    this.#instances = urls.map((baseUrl) => {
      const agent = new (baseUrl.startsWith("https:") ? https : http).Agent({ ...tls, keepAlive: true });
      this.#agents.push(agent);
      return dial(baseUrl, agent);
    });
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.#closing.signal;
  }

  close(): void {
    this.#closing.abort(new CustodyError("unavailable", "custody: the client is closed"));
    for (const agent of this.#agents) agent.destroy();
  }

  requestId(): string {
    return `${this.#prefix}.${this.#requests++}`;
  }

  /** Makes one attempt. */
  async attempt<R>(call: Call<R>, timeoutMs = ATTEMPT_MS): Promise<R> {
    this.closed.throwIfAborted();
    const used = this.#current;
    try {
      return await call(this.#instances[used]!, { headers: this.#headers, signal: this.closed, timeoutMs });
    } catch (cause) {
      const error = fromCall(cause);
      if (error.repeat) this.#avoid(used);
      throw error;
    }
  }

  #avoid(instance: number): void {
    if (this.#current === instance) this.#current = (instance + 1) % this.#instances.length;
  }

  /** Makes a call that is safe to repeat without a request ID. */
  call<R>(call: Call<R>): Promise<R> {
    return this.#repeat(() => this.attempt(call), this.patienceMs);
  }

  /** As `call`, but gives up as soon as every URL has proved to be set up wrongly. */
  firstCall<R>(call: Call<R>): Promise<R> {
    let wrong = 0;
    const hopeful = (error: CustodyError) => (wrong = hasCode(error, "configuration") ? wrong + 1 : 0) < this.#instances.length;
    return this.#repeat(() => this.attempt(call), this.patienceMs, hopeful);
  }

  /** Makes a call that carries a request ID, and may wait for `waitMs`, until it has an outcome. */
  decide<R>(call: Call<R>, waitMs: number): Promise<R> {
    return this.#repeat(() => this.attempt(call, waitMs + ATTEMPT_MS), REPEAT_MS);
  }

  #repeat<R>(attempt: () => Promise<R>, forMs: number, hopeful: (error: CustodyError) => boolean = () => true): Promise<R> {
    // The wall clock also counts the time for which the machine was suspended.
    const deadline = Date.now() + forMs;
    let last: CustodyError | undefined;
    const timely = () => (last && Date.now() > deadline ? Promise.reject(last) : attempt());
    return backOff(timely, {
      numOfAttempts: Infinity, startingDelay: 20, maxDelay: 500, jitter: "full",
      retry: (error: unknown) => {
        if (!(error instanceof CustodyError && error.repeat)) return false;
        last = error;
        return Date.now() <= deadline && hopeful(error);
      },
    });
  }

  /** Commits, repeating until there is an outcome. `outcome_unknown` means that there never will be one. */
  commit(plan: Plan): Promise<Outcome> {
    return this.#settle(create(TransactionSchema, { ...plan, requestId: this.requestId() }), REPEAT_MS);
  }

  /** Commits one save without a request ID, which is cheaper. If an attempt was applied, its repeat is `conflict`. */
  autosave(plan: Plan): Promise<Outcome> {
    return this.#settle(create(TransactionSchema, plan), Infinity);
  }

  async #settle(transaction: Transaction, forMs: number): Promise<Outcome> {
    this.closed.throwIfAborted();
    let doubt = false;
    let outcome: Outcome;
    try {
      outcome = await this.#repeat(async () => {
        try {
          return await this.#enqueue(transaction);
        } catch (error) {
          doubt ||= error instanceof CustodyError && error.repeat;
          throw error;
        }
      }, forMs);
    } catch (cause) {
      // The refusal of a whole call, for a revoked token say, tells nothing about the attempts before it.
      throw doubt || this.closed.aborted ? new CustodyError("outcome_unknown", "custody: the commit was sent and may have happened", { cause }) : cause;
    }
    if (outcome.error) throw fromWire(outcome.error);
    return outcome;
  }

  #enqueue(transaction: Transaction): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      if (this.#queue.push({ transaction, resolve, reject }) === 1) setImmediate(() => this.#flush());
    });
  }

  /** Sends what was queued in this turn of the event loop. */
  #flush(): void {
    let batch: Queued[] = [];
    let bytes = 0;
    for (const queued of this.#queue.splice(0)) {
      const size = toBinary(TransactionSchema, queued.transaction).length;
      if (size > MAX_BODY) {
        queued.reject(new CustodyError("invalid", `custody: the transaction is ${size} bytes; the limit is ${MAX_BODY}`));
        continue;
      }
      if (batch.length === BATCH_TRANSACTIONS || (batch.length > 0 && bytes + size > BATCH_BYTES)) {
        void this.#send(batch, bytes);
        [batch, bytes] = [[], 0];
      }
      batch.push(queued);
      bytes += size;
    }
    if (batch.length > 0) void this.#send(batch, bytes);
  }

  async #send(batch: Queued[], bytes: number): Promise<void> {
    const transactions = batch.map((queued) => queued.transaction);
    const used = this.#current;
    try {
      const { outcomes } = await this.attempt((rpc, o) => rpc.commit({ transactions }, o), ATTEMPT_MS + 1000 * (bytes >> 20));
      batch.forEach(({ transaction, resolve, reject }, i) => {
        const outcome = outcomes[i]!;
        if (decides(outcome, transaction)) return resolve(outcome);
        this.#avoid(used);
        reject(outcome.error?.repeat ? fromWire(outcome.error) : fromCall(new Error("the reply states no outcome")));
      });
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }

  /** Waits for work that goes on regardless, and throws `code` if that takes too long. */
  async wait<R>(work: Promise<R>, code: "outcome_unknown" | "unavailable" | "busy", what: string, extraMs = 0): Promise<R> {
    const ms = this.patienceMs + extraMs;
    return within(work, ms, () => {
      throw new CustodyError(code, `custody: ${what} has not ended within ${ms} ms`);
    });
  }

  /** Gives up a claim without saving. If this fails, the next claimant's request brings it about. */
  async surrender(lease: string): Promise<void> {
    await this.call((rpc, o) => rpc.surrender({ lease }, o)).catch(() => {});
  }
}

/** Returns the result of work, or that of `late` after ms. Without `ref` the wait does not keep the process alive. */
export async function within<R>(work: Promise<R>, ms: number, late: () => R, { ref = true } = {}): Promise<R> {
  let timer: NodeJS.Timeout | undefined;
  const elapsed = new Promise((resolve) => (timer = setTimeout(resolve, ms)));
  if (!ref) timer?.unref();
  try {
    return await Promise.race([work, elapsed.then(late)]);
  } finally {
    clearTimeout(timer);
  }
}
