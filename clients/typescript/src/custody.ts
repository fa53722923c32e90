import type { AgentOptions } from "node:https";
import { hostname } from "node:os";
import { reporter } from "./callbacks.js";
import type { KindOptions } from "./codec.js";
import { CustodyError } from "./errors.js";
import { Holder } from "./holder.js";
import { Kind } from "./kind.js";
import { Link } from "./link.js";
import { Runner } from "./runner.js";
import { currentScope, outsideTx } from "./scope.js";
import type { Session } from "./session.js";
import { type Cancel, within } from "./time.js";
import type { Tx } from "./tx.js";
import { type ValueOptions, checkId, decode, encode } from "./values.js";
import { Instance } from "./wire.js";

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
  /** How long `onWanted`, or a transaction's function, may delay a handoff. Default: 5,000. */
  graceMs?: number;
  /** The age of a session's oldest unsaved change past which updates throw `unavailable`. Default: 30,000. */
  maxUnsavedMs?: number;
  /** How long a call waits out an outage, and how long a transaction may take to reach its commit. Default: 30,000. */
  patienceMs?: number;
  /** For `https:` URLs, such as `{ ca }`. */
  tls?: AgentOptions;
  /** Told of trouble in the background, such as an outage or a session lost with unsaved changes. Default: `console.warn`. */
  onError?(this: void, error: unknown): unknown;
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

  /** Starts this process's lease and its autosave. They keep the process alive until `close`. */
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
    const contact = { made: false };
    const link = new Link(urls.map((url) => new Instance(url, token, options.tls, contact)), patienceMs);
    try {
      const registered = await link.firstCall("RegisterHolder", { name, leaseMs });
      return new Custody(new Holder(link, { leaseMs, autosaveMs, graceMs, maxUnsavedMs, onError: reporter(onError) }, registered));
    } catch (error) {
      link.close();
      throw error;
    }
  }

  /** Returns the kind with this name. It does no I/O. */
  kind<T extends object>(name: string, options: KindOptions<T> = {}): Kind<T> {
    return new Kind(this.#holder, checkId(name), options);
  }

  /**
   * Runs `fn`, and commits what it staged, with the unsaved updates of `sessions`, whole or not at all.
   * `fn` may run again, so it must have no other effects. After `outcome_unknown` the sessions are busy until the outcome is known.
   * Inside another transaction it is a savepoint: it commits with that one, and a failure that is caught undoes only itself.
   */
  tx<R>(sessions: readonly AnySession[], fn: (tx: Tx) => R | Promise<R>, cancel: Cancel = {}): Promise<R> {
    const holder = this.#holder;
    return currentScope()?.nest(holder, sessions, fn) ?? (holder.track(new Runner(holder, cancel).run(sessions, fn)) as Promise<R>);
  }

  /**
   * Runs a transaction that commits at most once for `key`, and stores its result. A repeat, from any process, returns
   * that result and changes nothing. A repeat with another `request` is `key_reused`.
   */
  once<R>(key: string, request: unknown, sessions: readonly AnySession[], fn: (tx: Tx) => R | Promise<R>, options: ValueOptions & Cancel = {}): Promise<R> {
    const holder = this.#holder;
    const run = async () => {
      const asked = { key: checkId(key), request: encode(request, "the request", options) };
      const stored = await new Runner(holder, options).run(sessions, fn, {
        ...asked,
        encode: (result) => encode(result ?? null, "the result", options),
      });
      return decode(stored as string, options) as R;
    };
    return outsideTx("once", () => holder.track(run()));
  }

  /** Lets earlier calls finish, saves and releases every session, and ends the lease. It throws an `AggregateError` of the sessions that it could not save. */
  close(): Promise<void> {
    return outsideTx("close", () => (this.#closed ??= this.#close()));
  }

  async #close(): Promise<void> {
    const holder = this.#holder;
    holder.closing = true;
    const sessions = [...holder.sessions.values()];
    for (const session of sessions) void session.want("released");
    await within<unknown>(Promise.allSettled([...holder.writes, ...sessions.map(({ done }) => done)]), holder.settings.graceMs + holder.link.patienceMs, () => {});
    for (const session of sessions) session.lose("the client closed before it could be released");
    await holder.retire();
    holder.link.close();
    const unsaved = sessions.filter((session) => session.unsaved).map(({ ended }) => ended);
    if (unsaved.length > 0) throw new AggregateError(unsaved, `custody: ${unsaved.length} sessions could not be saved`);
  }
}
