import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import { CustodyError, hasCode } from "./errors.js";
import type { Holder } from "./holder.js";
import type { Place } from "./line.js";
import { Savepoints } from "./savepoint.js";
import { type Scope, enter, handled, watchCallbacks } from "./scope.js";
import { Session } from "./session.js";
import { type Cancel, checkSignal, unlessAborted } from "./time.js";
import { Tx } from "./tx.js";

const MAX_RUNS = 100;

/** A once-key, and how to store its result. */
export interface Once {
  key: string;
  request: string;
  encode(result: unknown): string;
}

/** Runner takes one call of `tx` or `once` from its place in each session's line to its outcome. */
export class Runner {
  readonly places = new Map<Session<unknown>, Place>();
  readonly #stopped: Promise<never>;
  #stop!: (error: CustodyError) => void;
  #tx: Tx | undefined;
  #commit: Promise<unknown> | undefined;

  constructor(readonly holder: Holder, private readonly cancel: Cancel) {
    this.#stopped = handled(new Promise((_, reject) => (this.#stop = reject)));
  }

  /** Returns the function's result, or with `once` the stored text of the first result. */
  async run(sessions: readonly unknown[], fn: (tx: Tx) => unknown, once?: Once): Promise<unknown> {
    const { link } = this.holder;
    const { patienceMs } = link;
    const timer = setTimeout(() => this.#interrupt(`within ${patienceMs} ms`), patienceMs);
    try {
      checkSignal(this.cancel);
      // Every line is joined in one step, so that no two transactions wait for each other.
      const members = this.strangers(sessions);
      const refusal = members.map((session) => session.refusal).find(Boolean);
      if (!refusal) for (const session of members) this.join(session);
      const stored = once && (await link.call("GetOnce", { key: once.key, request: once.request }, this.cancel)).result;
      if (stored) return stored;
      if (refusal) throw refusal;
      await this.#unlessStopped(Promise.all([...this.places.values()].map(({ turn }) => turn)));
      return await this.#repeat(fn, once);
    } finally {
      clearTimeout(timer);
      // A commit in doubt keeps its sessions until it is settled.
      if (this.#commit) void this.#commit.then(() => this.#leave());
      else this.#leave();
    }
  }

  /** Returns those of the sessions in whose lines the transaction has no place. */
  strangers(sessions: readonly unknown[]): Session<unknown>[] {
    const ours = (session: unknown): session is Session<unknown> => session instanceof Session && session.holder === this.holder;
    if (!Array.isArray(sessions) || !sessions.every(ours)) throw new CustodyError("invalid", "custody: a transaction takes an array of this client's sessions");
    return [...new Set(sessions)].filter((session) => !this.places.has(session));
  }

  join(session: Session<unknown>): void {
    this.places.set(session, session.line.join(() => this.#interrupt(`when session ${JSON.stringify(session.id)} had to be given up`)));
  }

  #unlessStopped<R>(work: Promise<R>): Promise<R> {
    return unlessAborted(Promise.race([work, this.#stopped]), this.cancel.signal, "canceled");
  }

  #leave(): void {
    for (const place of this.places.values()) place.leave();
  }

  /** Stops waiting for the sessions or for the function. A commit that has begun goes on. */
  #interrupt(when: string): void {
    if (!this.#tx) this.#stop(new CustodyError("busy", `custody: the transaction had not got its sessions ${when}`));
    else this.#stop(new CustodyError(this.#tx.loading ? "unavailable" : "timeout", `custody: the transaction's function had not ended ${when}`));
  }

  async #repeat(fn: (tx: Tx) => unknown, once: Once | undefined): Promise<unknown> {
    const { link } = this.holder;
    for (let runs = 1; ; runs++) {
      for (const { ended } of this.places.keys()) if (ended) throw ended;
      const tx = (this.#tx = new Tx(this.places.keys()));
      const run = new Run(this, tx);
      let sent = false;
      try {
        const result = await this.#unlessStopped(run.call(fn));
        const key = once && { key: once.key, request: once.request, result: once.encode(result) };
        const commit = await tx.prepare(link, key, this.cancel);
        sent = true;
        const committed = commit().then((replayed) => {
          run.committed = !replayed;
          return replayed;
        });
        this.#commit = committed.catch(() => {}).then(() => (this.#commit = undefined));
        const replayed = await link.wait(committed, "outcome_unknown", "the commit", this.cancel);
        return key ? replayed || key.result : result;
      } catch (error) {
        run.end();
        let again = sent && tx.overtaken(error);
        if (!sent && run.returned && !this.cancel.signal?.aborted) {
          // The function may have failed only because it read old records, or because another attempt at the request had paid.
          const outcome = await tx.probe(link, once).catch((refusal: unknown) => {
            again = tx.overtaken(refusal);
            if (hasCode(refusal, "key_reused")) throw refusal;
            if (once && hasCode(refusal, "outcome_unknown")) throw refusal.cause;
          });
          if (outcome?.replayedResult) return outcome.replayedResult;
        }
        if (!again || runs === MAX_RUNS) throw error;
        await this.#unlessStopped(sleep(Math.random() * Math.min(2 ** runs, 100)));
      }
    }
  }
}

/** Run watches over one call of a transaction's function, and whatever that starts. */
class Run implements Scope {
  readonly run = this;
  readonly undone = false;
  committed = false;
  returned = false;
  readonly #savepoints: Savepoints;
  readonly #unwatch: () => void;
  #failure: { error: unknown } | undefined;

  constructor(private readonly runner: Runner, private readonly tx: Tx) {
    this.#savepoints = new Savepoints(this, tx);
    this.#unwatch = watchCallbacks(this, (scope) => this.#savepoints.watch(scope));
  }

  async call(fn: (tx: Tx) => unknown): Promise<unknown> {
    try {
      const result = await enter(this, () => fn(this.tx));
      const hasty = this.#working;
      await nextTurn(); // whatever was about to resume does so while the transaction is still open
      const failure = this.#failure ?? this.#savepoints.unseen;
      if (failure) throw failure.error;
      if (hasty || this.#working) {
        throw new CustodyError("invalid", "custody: the transaction's function ended before a tx.record or a nested tx had; await each one, which forEach does not");
      }
      return result;
    } finally {
      this.returned = true;
      this.tx.dropLoads();
      this.end();
    }
  }

  get #working(): boolean {
    return this.tx.loading || this.#savepoints.working;
  }

  end(): void {
    this.#unwatch();
    this.tx.finish();
  }

  fail(error: unknown): void {
    if (this.tx.finished) this.runner.holder.settings.onError(error);
    else this.#failure ??= { error };
  }

  nest<R>(client: object, sessions: readonly unknown[], fn: (tx: never) => R | Promise<R>): Promise<R> {
    const nested = () => {
      this.#admit(client, sessions);
      return fn(this.tx as never);
    };
    return this.#savepoints.start(nested, (error) => this.tx.finished && this.fail(error));
  }

  #admit(client: object, sessions: readonly unknown[]): void {
    if (client !== this.runner.holder) throw new CustodyError("invalid", "custody: a transaction cannot be nested in one of another client");
    this.tx.checkRunning();
    for (const session of this.runner.strangers(sessions)) {
      if (session.refusal) throw session.refusal;
      // To wait here, while holding other sessions, could deadlock.
      if (!session.line.empty) throw new CustodyError("busy", `custody: session ${JSON.stringify(session.id)} is in use; give it to the outer transaction too`);
      this.runner.join(session);
      this.tx.admit(session);
    }
  }
}
