import { randomUUID } from "node:crypto";
import { backOff } from "exponential-backoff";
import { CustodyError, hasCode } from "./errors.js";
import { type Cancel, unlessAborted, within } from "./time.js";
import { type Instance, type Method, type Outcome, type Plan, type Reply, type Request, fromWire } from "./wire.js";

/** Well within the time for which the server remembers an outcome. */
const REPEAT_MS = 10 * 60_000;
/** Longer than the server waits for a locked record. */
const ATTEMPT_MS = 15_000;
const BATCH_TRANSACTIONS = 500;
const BATCH_BYTES = 4 << 20;
const MAX_BODY = (40 << 20) - 1024;

interface Queued {
  json: string;
  resolve: (outcome: Outcome) => void;
  reject: (error: unknown) => void;
}

/** Link makes calls: it moves to the next instance after a failure, repeats safely, and batches commits. */
export class Link {
  /** The handle of the holder whose name the log shows for commits. */
  holder = "";
  readonly #instances: readonly Instance[];
  readonly #prefix = randomUUID();
  #closed = false;
  #current = 0;
  #requests = 0;
  #queue: Queued[] = [];

  constructor(instances: readonly Instance[], readonly patienceMs: number) {
    this.#instances = instances;
  }

  close(): void {
    this.#closed = true;
    for (const instance of this.#instances) instance.close();
  }

  requestId(): string {
    return `${this.#prefix}.${this.#requests++}`;
  }

  /** Makes one attempt, with a request or its JSON. */
  async attempt<M extends Method>(method: M, request: Request<M> | string, timeoutMs = ATTEMPT_MS, signal?: AbortSignal): Promise<Reply<M>> {
    if (this.#closed) throw new CustodyError("unavailable", "custody: the client is closed");
    const used = this.#current;
    try {
      return await this.#instances[used]!.post(method, typeof request === "string" ? request : JSON.stringify(request), timeoutMs, signal);
    } catch (error) {
      if (undecided(error) && !signal?.aborted) this.#avoid(used);
      throw error;
    }
  }

  #avoid(instance: number): void {
    if (this.#current === instance) this.#current = (instance + 1) % this.#instances.length;
  }

  /** Makes a call that is safe to repeat without a request ID. */
  call<M extends Method>(method: M, request: Request<M>, { signal }: Cancel = {}): Promise<Reply<M>> {
    const repeated = repeat(() => this.attempt(method, request, ATTEMPT_MS, signal), this.patienceMs, () => !signal?.aborted);
    return unlessAborted(repeated, signal, "canceled");
  }

  /** Streams the pages of a listing. */
  async *pages<M extends "List" | "ListMail" | "Find">(method: M, request: Request<M>, cancel: Cancel): AsyncGenerator<Reply<M>> {
    let { after } = request;
    do {
      const page = await this.call(method, { ...request, after }, cancel);
      yield page;
      after = (page as Reply<"List">).next;
    } while (after);
  }

  /** As `call`, but gives up as soon as every URL has proved to be set up wrongly. */
  firstCall<M extends Method>(method: M, request: Request<M>): Promise<Reply<M>> {
    let wrong = 0;
    const hopeful = (error: CustodyError) => (wrong = hasCode(error, "configuration") ? wrong + 1 : 0) < this.#instances.length;
    return repeat(() => this.attempt(method, request), this.patienceMs, hopeful);
  }

  /** Makes a call that takes a request ID, and may wait for `waitMs`, until it has an outcome. */
  decide<M extends "Claim" | "Erase">(method: M, request: Request<M>, waitMs: number): Promise<Reply<M>> {
    const named = { ...request, requestId: this.requestId() };
    return repeat(() => this.attempt(method, named, waitMs + ATTEMPT_MS), REPEAT_MS);
  }

  /** Commits, repeating until there is an outcome. `outcome_unknown` means that there never will be one. */
  commit(plan: Plan, forMs = REPEAT_MS): Promise<Outcome> {
    return this.#settle(JSON.stringify({ ...plan, requestId: this.requestId() }), forMs);
  }

  /** Tries a transaction that changes nothing. */
  probe(plan: Pick<Plan, "checks" | "once">): Promise<Outcome> {
    return this.#settle(JSON.stringify(plan), this.patienceMs);
  }

  async #settle(json: string, forMs: number): Promise<Outcome> {
    let doubt = false;
    const attempt = () => this.#enqueue(json).catch((error: unknown) => {
      doubt ||= undecided(error);
      throw error;
    });
    const outcome = await repeat(attempt, forMs).catch((cause: unknown) => {
      // The refusal of a whole call, for a revoked token say, tells nothing about the attempts before it.
      throw doubt ? new CustodyError("outcome_unknown", "custody: the commit was sent and may have happened", { cause }) : cause;
    });
    if (outcome.error) throw fromWire(outcome.error);
    return outcome;
  }

  #enqueue(json: string): Promise<Outcome> {
    return new Promise((resolve, reject) => {
      if (this.#queue.push({ json, resolve, reject }) === 1) setImmediate(() => this.#flush());
    });
  }

  /** Sends what was queued in this turn of the event loop. */
  #flush(): void {
    let batch: Queued[] = [];
    let bytes = 0;
    for (const queued of this.#queue.splice(0)) {
      const size = Buffer.byteLength(queued.json);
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
    const body = `{"holder":${JSON.stringify(this.holder)},"transactions":[${batch.map(({ json }) => json).join()}]}`;
    const used = this.#current;
    try {
      const { outcomes } = await this.attempt("Commit", body, ATTEMPT_MS + 1000 * (bytes >> 20));
      for (const [i, { resolve, reject }] of batch.entries()) {
        const outcome = outcomes[i]!;
        if (outcome.error?.repeat) {
          this.#avoid(used);
          reject(fromWire(outcome.error));
        } else resolve(outcome);
      }
    } catch (error) {
      // Nothing was applied, and what is wrong with one transaction, or with their sum, must not fail the others.
      if (batch.length > 1 && hasCode(error, "invalid")) for (const queued of batch) void this.#send([queued], Buffer.byteLength(queued.json));
      else for (const { reject } of batch) reject(error);
    }
  }

  /** Waits for work that goes on regardless, and throws `code` if that takes too long. */
  wait<R>(work: Promise<R>, code: "outcome_unknown" | "unavailable" | "busy", what: string, { signal }: Cancel = {}, extraMs = 0): Promise<R> {
    const ms = this.patienceMs + extraMs;
    return within(unlessAborted(work, signal, code === "outcome_unknown" ? code : "canceled"), ms, () => {
      throw new CustodyError(code, `custody: ${what} has not ended within ${ms} ms`);
    });
  }

  /** Gives up a claim without saving. It waits for that as long as a call would, and goes on until the client closes. */
  async surrender(lease: string): Promise<void> {
    const done = repeat(() => this.attempt("Surrender", { lease }), Infinity);
    await within<unknown>(done.catch(() => {}), this.patienceMs, () => {});
  }
}

function undecided(error: unknown): error is CustodyError {
  return error instanceof CustodyError && error.repeat;
}

function repeat<R>(attempt: () => Promise<R>, forMs: number, hopeful: (error: CustodyError) => boolean = () => true): Promise<R> {
  // The wall clock also counts the time for which the machine was suspended.
  const deadline = Date.now() + forMs;
  let last: CustodyError | undefined;
  const timely = () => (last && Date.now() > deadline ? Promise.reject(last) : attempt());
  return backOff(timely, {
    numOfAttempts: Infinity, startingDelay: 20, maxDelay: 500, jitter: "full",
    retry: (error: unknown) => undecided(error) && Date.now() <= deadline && hopeful((last = error)),
  });
}
