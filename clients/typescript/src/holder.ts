import { setTimeout as sleep } from "node:timers/promises";
import { CustodyError } from "./errors.js";
import type { Link } from "./link.js";
import type { Cancel } from "./time.js";
import type { Reply, Request, Rules, UniqueFields } from "./wire.js";

const MAX_CHECKS = 1000;

export interface Settings {
  leaseMs: number;
  autosaveMs: number;
  graceMs: number;
  maxUnsavedMs: number;
  /** Never throws. */
  onError: (error: unknown) => void;
}

/** What a holder needs of a session. */
export interface Held {
  readonly lease: string;
  readonly kind: string;
  unique: UniqueFields | undefined;
  readonly version: bigint;
  readonly done: Promise<CustodyError>;
  readonly ended: CustodyError | undefined;
  readonly unsaved: boolean;
  autosave(): Promise<void>;
  /** Saves what has been accepted so far, whatever waits in line. */
  flush(): Promise<void>;
  want(code: "released" | "handed_off"): Promise<void>;
  hintAtMail(): void;
  lose(why: string): void;
  loseUnlessEnding(): Promise<void>;
}

/** A claim without an outcome, and the unique fields that have been announced since it began. */
interface Claiming {
  kind: string;
  id: string;
  unique?: UniqueFields;
  outcome: Promise<unknown>;
}

/** The holders that have not retired. They share one listener, since Node warns of more than ten. */
const open = new Set<Holder>();

/** Node does no I/O once it exits, so all that is left is to say what is lost. */
function reportUnsaved(): void {
  for (const { sessions, settings } of open) {
    const count = [...sessions.values()].filter((session) => session.unsaved).length;
    if (count > 0) settings.onError(new CustodyError("lost", `custody: the process exited with unsaved changes in ${count} sessions; await close() first`));
  }
}

/** Holder is this process's lease, and the background work for all its sessions. */
export class Holder {
  readonly sessions = new Map<string, Held>();
  readonly handle: string;
  /** The writes and transactions that have begun and not ended. */
  readonly writes = new Set<Promise<unknown>>();
  /** Set once no new session may start. */
  closing = false;
  /** What updates are held to, by schema number and kind. */
  readonly #rules = new Map<string, Rules>();
  readonly #declared = new Map<string, Request<"Declare">>();
  /** The records of the claims that have no outcome yet. */
  readonly #claiming = new Set<Claiming>();
  /** Sessions whose state the next calls of Sync must ask for. */
  readonly #unchecked = new Set<Held>();
  /** The IDs of the redefinition that is being carried out, and of the last that has been. */
  #heeding: string | undefined;
  #heeded: string | undefined;
  readonly #stopping = new AbortController();

  constructor(readonly link: Link, readonly settings: Settings, registered: Reply<"RegisterHolder">) {
    this.handle = link.holder = registered.holder;
    if (open.add(this).size === 1) process.on("exit", reportUnsaved);
    void this.#keepSyncing(registered.heartbeatMs);
    void this.#keepSaving();
  }

  /** Ends the lease. */
  async retire(): Promise<void> {
    this.#stopping.abort();
    if (open.delete(this) && open.size === 0) process.off("exit", reportUnsaved);
    await this.link.attempt("RetireHolder", { holder: this.handle }, 2000).catch(this.settings.onError);
  }

  /** Returns false once the holder has retired. */
  #pause(ms: number): Promise<boolean> {
    return sleep(ms, true, { signal: this.#stopping.signal }).catch(() => false);
  }

  rulesOf(kind: string, schema: number): Rules | undefined {
    return this.#rules.get(`${schema} ${kind}`);
  }

  learn(rules: Rules | undefined): void {
    if (rules) this.#rules.set(`${rules.schema} ${rules.kind}`, rules);
  }

  /** Runs a claim, and adopts its session. */
  claiming<S extends Held>(kind: string, id: string, claim: () => Promise<S>): Promise<S> {
    const adopt = (session: S) => {
      session.unique = pending.unique ?? session.unique;
      this.sessions.set(session.lease, session);
      this.#unchecked.add(session);
      return session;
    };
    const outcome = claim().then(adopt).finally(() => this.#claiming.delete(pending));
    const pending: Claiming = { kind, id, outcome };
    this.#claiming.add(pending);
    return outcome;
  }

  /** Declares a type, and again whenever the catalog may have lost it. */
  async declare(type: Required<Pick<Request<"Declare">, "kind" | "mailbox" | "schema" | "jsonSchema">>, cancel: Cancel): Promise<void> {
    const request = { ...type, holder: this.handle };
    this.learn((await this.link.call("Declare", request, cancel)).rules);
    this.#declared.set(JSON.stringify([type.kind, type.mailbox, type.schema]), request);
  }

  #declareAgain(): void {
    for (const request of this.#declared.values()) this.link.call("Declare", request).catch((error: unknown) => this.closing || this.settings.onError(error));
  }

  async #keepSyncing(heartbeatMs: number): Promise<void> {
    const { signal } = this.#stopping;
    const timeoutMs = heartbeatMs + Math.max(this.settings.leaseMs / 3, 2000);
    for (let cursor = ""; !signal.aborted; ) {
      const checks = [];
      for (const session of this.#unchecked) {
        this.#unchecked.delete(session);
        if (!session.ended && checks.push({ lease: session.lease, version: String(session.version) }) === MAX_CHECKS) break;
      }
      try {
        const ids = [...this.#rules.values()].slice(0, MAX_CHECKS).map(({ id }) => id);
        const reply = await this.link.attempt("Sync", { holder: this.handle, cursor, checks, heeded: this.#heeded, rules: { ids } }, timeoutMs, signal);
        cursor = reply.cursor;
        for (const rules of reply.rules) this.learn(rules);
        if (reply.checkAll) for (const session of this.sessions.values()) this.#unchecked.add(session);
        if (reply.checkAll) this.#declareAgain();
        for (const state of reply.sessions) this.#attend(state);
        if (reply.redefinition && !this.#heeding) void this.#heed(reply.redefinition);
      } catch (error) {
        if (cursor && !signal.aborted) this.settings.onError(error);
        cursor = "";
        await this.#pause(heartbeatMs / 4);
      }
    }
  }

  #attend({ lease, kind, id, lost, wanted, mail }: Reply<"Sync">["sessions"][number]): void {
    const session = this.sessions.get(lease);
    if (lost) void session?.loseUnlessEnding();
    if (mail) session?.hintAtMail();
    if (wanted && session) void session.want("handed_off");
    else if (wanted) void this.#surrenderStray(lease, kind, id);
  }

  /** A lease that no session has may be that of a claim whose reply is on its way, but not of one that begins later. */
  async #surrenderStray(lease: string, kind: string, id: string): Promise<void> {
    await Promise.allSettled([...this.#claiming].filter((claim) => claim.kind === kind && claim.id === id).map(({ outcome }) => outcome));
    if (!this.sessions.has(lease)) await this.link.surrender(lease);
  }

  async #heed({ id, kind, uniqueFields }: NonNullable<Reply<"Sync">["redefinition"]>): Promise<void> {
    this.#heeding = id;
    const sessions = [...this.sessions.values()].filter((session) => session.kind === kind);
    for (const owner of [...sessions, ...this.#claiming]) if (owner.kind === kind) owner.unique = uniqueFields;
    const saves = await Promise.allSettled(sessions.map((session) => session.flush()));
    if (saves.every(({ status }, i) => status === "fulfilled" || sessions[i]!.ended)) this.#heeded = id;
    this.#heeding = undefined;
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
