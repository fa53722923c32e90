import type { AgentOptions } from "node:https";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { CustodyError } from "./errors.js";
import { Holder } from "./holder.js";
import { Kind, type KindOptions, checkId } from "./kind.js";
import { Link, type Plan, within } from "./link.js";
import type { Session } from "./session.js";
import { Tx } from "./tx.js";
import { type ValueOptions, decode, encode } from "./values.js";

const MAX_RUNS = 100;

export interface Options {
  /** The instances of `custody serve`. After a failure, calls move to the next. */
  url: string | readonly string[];
  /** A token with the role `server`. */
  token: string;
  /** Shown as the holder of this process's sessions. Default: host:pid. */
  name?: string;
  /** How long this process may be silent before its records can be taken over. Default: 10,000. */
  leaseMs?: number;
  /** How often changed sessions are saved. Default: 5,000. */
  autosaveMs?: number;
  /** How long `onWanted` may take. Default: 5,000. */
  graceMs?: number;
  /** The age of a session's oldest unsaved change past which updates throw `unavailable`. Default: 30,000. */
  maxUnsavedMs?: number;
  /** How long a call waits out an outage. Default: 30,000. */
  patienceMs?: number;
  /** For `https:` URLs, such as `{ ca }`. */
  tls?: AgentOptions;
  /** Told of trouble in the background, such as an outage or a session lost with unsaved changes. Default: `console.warn`. */
  onError?(error: unknown): void;
}

/** What a transaction needs of a session, whatever its type. */
type AnySession = Pick<Session<unknown>, "lease" | "release" | "done">;

/** One game process's use of a store. */
export class Custody {
  readonly #holder: Holder;
  #closed: Promise<void> | undefined;

  private constructor(holder: Holder) {
    this.#holder = holder;
  }

  /** Starts this process's lease, its heartbeat and its autosave. They keep the process alive until `close`. */
  static async connect(options: Options): Promise<Custody> {
    const { name = `${hostname()}:${process.pid}`, leaseMs = 10_000, autosaveMs = 5000, graceMs = 5000 } = options;
    const { maxUnsavedMs = Math.max(30_000, 2 * autosaveMs), patienceMs = 30_000, onError = console.warn } = options;
    for (const [option, ms] of Object.entries({ leaseMs, autosaveMs, graceMs, maxUnsavedMs, patienceMs })) {
      if (!Number.isInteger(ms) || ms <= 0 || ms > 1e9) throw new CustodyError("invalid", `custody: ${option} must be a whole number from 1 to 1e9`);
    }
    const urls = [options.url].flat();
    if (urls.length === 0 || !urls.every((url) => URL.canParse(url) && /^https?:/.test(url))) {
      throw new CustodyError("invalid", "custody: url must start with http:// or https://");
    }
    const token = options.token?.trim();
    if (!token || !/^[!-~]+$/.test(token)) throw new CustodyError("invalid", "custody: token is missing, or is not a token");
    const link = new Link(urls, token, options.tls, patienceMs);
    try {
      const registered = await link.call((rpc, o) => rpc.registerHolder({ name, leaseMs }, o));
      return new Custody(new Holder(link, { autosaveMs, graceMs, maxUnsavedMs, onError }, registered));
    } catch (error) {
      link.close();
      throw error;
    }
  }

  /** Returns the kind with this name. It does no I/O. */
  kind<T extends object>(name: string, options: KindOptions<T> = {}): Kind<T> {
    return new Kind(this.#holder, name, options);
  }

  /**
   * Runs `fn`, and commits what it staged, with the unsaved updates of `sessions`, whole or not at all.
   * `fn` may run again, so it must have no other effects. After `outcome_unknown` the sessions are busy until the outcome is known.
   */
  tx<R>(sessions: readonly AnySession[], fn: (tx: Tx) => R | Promise<R>): Promise<R> {
    return this.#run(sessions, async (tx, commit) => {
      const result = await fn(tx);
      await commit(undefined);
      return result;
    });
  }

  /**
   * Runs a transaction that commits at most once for `key`, and stores its result. A repeat, from any process, returns
   * that result and changes nothing. A repeat with another `request` is `key_reused`.
   */
  async once<R>(key: string, request: unknown, sessions: readonly AnySession[], fn: (tx: Tx) => R | Promise<R>, options: ValueOptions = {}): Promise<R> {
    const once = { key: checkId(key), request: encode(request, "the request") };
    const lookUp = async () => (await this.#holder.link.call((rpc, o) => rpc.getOnce(once, o))).result;
    const stored = await lookUp() || await this.#run(sessions, async (tx, commit) => {
      let result: string;
      try {
        result = encode((await fn(tx)) ?? null, "the result");
      } catch (error) {
        // Another attempt at the same request may be what made this one fail.
        return (await lookUp()) || Promise.reject(error);
      }
      return (await commit({ ...once, result })) || result;
    });
    return decode(stored, options) as R;
  }

  async #run<R>(given: readonly AnySession[], body: (tx: Tx, commit: (once: Plan["once"]) => Promise<string>) => Promise<R>): Promise<R> {
    const { link } = this.#holder;
    // Sessions are taken in one order, so that no two transactions wait for each other.
    const sessions = [...new Set(given as Session<unknown>[])].sort((a, b) => (a.lease < b.lease ? -1 : 1));
    const loans: (() => void)[] = [];
    let inFlight: Promise<unknown> | undefined;
    try {
      for (const session of sessions) loans.push(await session.lend());
      for (let runs = 1; ; runs++) {
        const tx = new Tx(sessions);
        let sent = false;
        const commit = (once: Plan["once"]) => {
          const committed = tx.commit(link, once);
          [sent, inFlight] = [true, committed.catch(() => {}).then(() => (inFlight = undefined))];
          return link.wait(committed, "outcome_unknown", "the commit");
        };
        try {
          return await body(tx, commit);
        } catch (error) {
          const again = sent ? tx.overtaken(error) : await within(tx.abandon(link), link.patienceMs, () => false);
          if (!again || runs === MAX_RUNS) throw error;
          await sleep(Math.random() * Math.min(2 ** runs, 100));
        }
      }
    } finally {
      const giveBack = () => loans.forEach((end) => end());
      if (inFlight) void inFlight.then(giveBack);
      else giveBack();
    }
  }

  /** Saves and releases every session, and ends the lease. It throws an `AggregateError` of the sessions that it could not save. */
  close(): Promise<void> {
    return (this.#closed ??= this.#close());
  }

  async #close(): Promise<void> {
    const holder = this.#holder;
    holder.closing = true;
    const sessions = [...holder.sessions.values()];
    for (const session of sessions) void session.want("released");
    await within<unknown>(Promise.all(sessions.map(({ done }) => done)), holder.settings.graceMs + holder.link.patienceMs, () => {});
    for (const session of sessions) session.lose("the client closed before it could be released");
    await holder.retire();
    holder.link.close();
    const unsaved = sessions.filter((session) => session.unsaved).map(({ ended }) => ended);
    if (unsaved.length > 0) throw new AggregateError(unsaved, `custody: ${unsaved.length} sessions could not be saved`);
  }
}
