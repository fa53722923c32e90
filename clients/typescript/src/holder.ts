import { setTimeout as sleep } from "node:timers/promises";
import { CustodyError } from "./errors.js";
import { type Hint, Hint_Reason, type RegisterHolderResponse } from "./gen/custody/v1/custody_pb.js";
import type { Link } from "./link.js";

const POLL_MS = 20_000;
const VERIFY_LEASES = 1000;

export interface Settings {
  autosaveMs: number;
  graceMs: number;
  maxUnsavedMs: number;
  /** Never throws. */
  onError: (error: unknown) => void;
}

/** What a holder needs of a session. */
export interface Held {
  readonly lease: string;
  readonly version: bigint;
  readonly done: Promise<CustodyError>;
  readonly ended: CustodyError | undefined;
  readonly unsaved: boolean;
  autosave(): Promise<void>;
  want(code: "released" | "handed_off"): Promise<void>;
  hintAtMail(): void;
  lose(why: string): void;
  loseUnlessEnding(): Promise<void>;
}

/** Holder is this process's lease, and the background work for all its sessions. */
export class Holder {
  readonly sessions = new Map<string, Held>();
  readonly handle: string;
  /** The writes and transactions that have begun and not ended. */
  readonly writes = new Set<Promise<unknown>>();
  /** Set once no new session may start. */
  closing = false;
  /** For each record with claims that have no outcome yet: how many, and the hints that may be about them. */
  readonly #claiming = new Map<string, { claims: number; hints: Hint[] }>();
  readonly #stopping = new AbortController();
  readonly #beating: Promise<void>;
  /** Sessions to verify after the next heartbeat but one, and after the next. */
  #fresh: Held[] = [];
  #ripe: Held[] = [];
  #shaken = false;
  #verifying = false;

  constructor(readonly link: Link, readonly settings: Settings, registered: RegisterHolderResponse) {
    this.handle = registered.holder;
    this.#beating = this.#keepBeating(registered);
    void this.#keepPolling(registered.heartbeatMs);
    void this.#keepSaving();
  }

  /** Ends the lease. */
  async retire(): Promise<void> {
    this.#stopping.abort();
    await this.#beating; // a later heartbeat would revive it
    await this.link.attempt((rpc, o) => rpc.retireHolder({ holder: this.handle }, o), 2000).catch(this.settings.onError);
  }

  /** Returns false once the holder has retired. */
  #pause(ms: number): Promise<boolean> {
    return sleep(ms, true, { signal: this.#stopping.signal }).catch(() => false);
  }

  /** Runs a claim. A hint can overtake the claim's reply, so hints at unknown leases of the record wait for it. */
  async claiming<S extends Held>(kind: string, id: string, claim: () => Promise<S>): Promise<S> {
    const key = `${kind}/${id}`;
    const pending = this.#claiming.get(key) ?? { claims: 0, hints: [] };
    this.#claiming.set(key, pending);
    pending.claims++;
    try {
      const session = await claim();
      this.sessions.set(session.lease, session);
      this.#fresh.push(session);
      return session;
    } finally {
      if (--pending.claims === 0) this.#claiming.delete(key);
      for (const hint of pending.hints.splice(0)) this.#obey(hint);
    }
  }

  #obey(hint: Hint): void {
    const session = this.sessions.get(hint.lease);
    const pending = this.#claiming.get(`${hint.kind}/${hint.id}`);
    if (!session && pending) pending.hints.push(hint);
    else if (hint.reason === Hint_Reason.WANTED) void (session ? session.want("handed_off") : this.link.surrender(hint.lease));
    else if (hint.reason === Hint_Reason.LOST) session?.lose("someone else has taken the record");
    else if (hint.reason === Hint_Reason.MAIL) session?.hintAtMail();
  }

  async #keepPolling(pauseMs: number): Promise<void> {
    for (let acks: string[] = []; !this.#stopping.signal.aborted; ) {
      try {
        const { hints } = await this.link.attempt((rpc, o) => rpc.poll({ holder: this.handle, acks, waitMs: POLL_MS }, o), POLL_MS + 5000);
        for (const hint of hints) this.#obey(hint);
        acks = hints.map((hint) => hint.ack);
      } catch {
        await this.#pause(pauseMs / 4); // the heartbeat reports the outage
      }
    }
  }

  async #keepBeating({ heartbeatMs, epoch }: RegisterHolderResponse): Promise<void> {
    for (let afterFailure = false; await this.#pause(heartbeatMs); ) {
      try {
        const pulse = await this.link.attempt((rpc, o) => rpc.heartbeat({ holder: this.handle, afterFailure }, o), Math.max(2 * heartbeatMs, 1000));
        this.#shaken ||= afterFailure || pulse.lapsed || pulse.epoch !== epoch;
        [epoch, afterFailure] = [pulse.epoch, false];
        void this.#verifyDue();
      } catch (error) {
        if (!afterFailure) this.settings.onError(error);
        afterFailure = true;
      }
    }
  }

  /** Compares sessions with the database: all of them after an outage, and new ones for mail that raced their claim. */
  async #verifyDue(): Promise<void> {
    if (this.#verifying) return;
    const due = this.#shaken ? [...this.sessions.values()] : this.#ripe;
    [this.#verifying, this.#shaken, this.#ripe, this.#fresh] = [true, false, this.#fresh, []];
    try {
      for (let i = 0; i < due.length; i += VERIFY_LEASES) {
        const sessions = due.slice(i, i + VERIFY_LEASES);
        const known = sessions.map((session) => session.version);
        const { standings } = await this.link.attempt((rpc, o) => rpc.verify({ leases: sessions.map((s) => s.lease) }, o));
        standings.forEach(({ current, version, hasMail }, n) => {
          if (!current || version < known[n]!) void sessions[n]!.loseUnlessEnding();
          else if (hasMail) sessions[n]!.hintAtMail();
        });
      }
    } catch {
      this.#shaken = true;
    } finally {
      this.#verifying = false;
    }
  }

  async #keepSaving(): Promise<void> {
    while (await this.#pause(Math.min(this.settings.autosaveMs, this.settings.maxUnsavedMs / 2))) {
      for (const session of this.sessions.values()) void session.autosave();
    }
  }

  /** Makes `close` wait for a write. */
  async track<R>(write: Promise<R>): Promise<R> {
    this.writes.add(write);
    try {
      return await write;
    } finally {
      this.writes.delete(write);
    }
  }

  checkOpen(): void {
    if (this.closing) throw new CustodyError("unavailable", "custody: the client is closed");
  }
}
