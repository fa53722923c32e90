import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "async-mutex";
import { moved } from "./assets.js";
import { changeInPlace, isReport, synchronous } from "./callbacks.js";
import type { Codec } from "./codec.js";
import { deepCopy, seal } from "./drafts.js";
import { CustodyError, type ErrorCode, hasCode } from "./errors.js";
import type { Holder } from "./holder.js";
import { Line } from "./line.js";
import { misfitOf } from "./rules.js";
import { currentScope, escapeError, handled, outsideTx } from "./scope.js";
import { type Cancel, checkSignal, within } from "./time.js";
import { type Changes, type Frozen, type Parts, checkSize, diff, freeze } from "./values.js";
import type { Reply, UniqueFields, Write } from "./wire.js";

/** Errors of a write after which a session's memory must never be saved. */
const FATAL: ErrorCode[] = ["lost", "conflict", "not_found", "outcome_unknown"];
/** Refusals that every later save would get too, if they name the record. */
const HOPELESS: ErrorCode[] = ["exists", "invalid", "schema"];

export interface ClaimOptions<T> extends Cancel {
  /** How long to wait for a live holder to hand over: at most 30,000, the default. With 0, a held record is `held` at once. */
  waitMs?: number;
  /** Called when a claimant or `close` wants the record. It has `graceMs` for last updates; then the session is released. */
  onWanted?(this: void, session: Session<T>): unknown;
  /** Called when letters may be waiting. The next call waits for this one to end, for up to `patienceMs`. */
  onMail?(this: void, session: Session<T>): unknown;
}

/** A record that this process holds, in memory. Its calls take effect in the order in which they are made. Once it has ended, its calls throw the reason. */
export class Session<T> {
  readonly id: string;
  /** Names this claim, for `custody_assert`. */
  readonly lease: string;
  /** Resolves when the session has ended, with `released`, `handed_off` or `lost`. */
  readonly done: Promise<CustodyError>;
  /** @internal As last stored. */
  version: bigint;
  /** @internal The fields that only a transaction may change. */
  unique: UniqueFields | undefined;
  /** @internal Whoever writes has it until the outcome is known, so that one write is in flight. */
  readonly slot = new Mutex();
  /** @internal The game's calls that wait, or that have the session. */
  readonly line = new Line();
  /** @internal */
  readonly holder: Holder;

  readonly #codec: Codec<T>;
  readonly #options: ClaimOptions<T>;
  /** At most how many bytes longer the record was stored than this client spells it. */
  readonly #padding: number;
  #finish!: (reason: CustodyError) => void;
  #value: Frozen<T>;
  #parts: Parts;
  #stored: Parts;
  /** When the oldest change that is not stored was made, and the oldest that is not even in flight. */
  #unsavedAt: number | undefined;
  #dirtyAt: number | undefined;
  /** Set while an update's function runs, with the refusal of an update that the function has made. */
  #updating: { nested?: CustodyError } | undefined;
  #mail: "idle" | "running" | "again" = "idle";
  #wanted = false;
  #closing: CustodyError | undefined;
  #ended: CustodyError | undefined;

  /** @internal */
  constructor(codec: Codec<T>, holder: Holder, claim: Reply<"Claim">, options: ClaimOptions<T>) {
    const { stored, parts, value } = codec.load(claim.record);
    codec.validate(value);
    [this.id, this.lease, this.version] = [claim.record.id, claim.lease, BigInt(claim.record.version)];
    [this.#codec, this.holder, this.#options, this.unique] = [codec, holder, options, claim.uniqueFields];
    [this.#stored, this.#parts, this.#value] = [stored, parts, freeze(value)];
    this.#padding = [...stored].reduce((sum, [name, text]) => sum + Math.max(claim.record.parts[name]!.length - text.length, 0), 0);
    this.#checkRules(diff(stored, parts), this.#value);
    this.done = new Promise((resolve) => (this.#finish = resolve));
  }

  /** The current value, frozen. */
  get value(): Frozen<T> {
    if (this.#ended) throw this.#ended;
    return this.#value;
  }

  /** Why the session ended, if it has. */
  get ended(): CustodyError | undefined {
    return this.#ended;
  }

  /**
   * Changes the value in memory, waiting only for earlier transactions on the session. `change` must work in place, and must
   * not be async. If it throws, nothing changes. Its argument is frozen afterwards.
   */
  update(change: (draft: T) => unknown): Promise<void> {
    return this.#inTurn("update", () => this.#changeWhole(change));
  }

  /** As `update`, but throws `busy` instead of waiting. */
  tryUpdate(change: (draft: T) => unknown): void {
    this.#atOnce("tryUpdate", () => this.#changeWhole(change));
  }

  /** Replaces one top-level field with what `next` returns, at a cost that follows that field and not the record. It waits as `update` does. */
  updateField<K extends keyof T & string>(name: K, next: (current: Frozen<T[K]>) => T[K] | Frozen<T[K]>): Promise<void> {
    return this.#inTurn("updateField", () => this.#changeField(name, next));
  }

  /** As `updateField`, but throws `busy` instead of waiting. */
  tryUpdateField<K extends keyof T & string>(name: K, next: (current: Frozen<T[K]>) => T[K] | Frozen<T[K]>): void {
    this.#atOnce("tryUpdateField", () => this.#changeField(name, next));
  }

  #inTurn(call: string, change: () => Parts): Promise<void> {
    const nested = this.#refuseNested();
    if (nested) return handled(Promise.reject(nested));
    return outsideTx(call, async () => {
      this.#checkOpen();
      if (this.line.empty) return this.#apply(change);
      const place = this.line.join();
      try {
        await this.holder.link.wait(place.turn, "busy", "the transaction that has the session");
        this.#apply(change);
      } finally {
        place.leave();
      }
    });
  }

  #atOnce(call: string, change: () => Parts): void {
    const nested = this.#refuseNested();
    if (nested) throw nested;
    this.#checkOpen();
    if (!this.line.empty) throw this.#error("busy", "a transaction has the session");
    if (currentScope()) throw escapeError(call);
    this.#apply(change);
  }

  /** The outer update fails too, since its function may not be looking, and one half without the other could duplicate an item. */
  #refuseNested(): CustodyError | undefined {
    return this.#updating && (this.#updating.nested ??= this.#error("invalid", "it cannot be updated from inside an update; change the function's argument"));
  }

  #run(change: () => Parts): Parts {
    this.#updating = {};
    try {
      const parts = change();
      if (this.#updating.nested) throw this.#updating.nested;
      return parts;
    } finally {
      this.#updating = undefined;
    }
  }

  #changeWhole(change: (draft: T) => unknown): Parts {
    const draft = this.draft();
    const lent = changeInPlace(draft, change, "the function given to update", (result) => isReport(result, draft as object, this.#value));
    const parts = this.encode(draft);
    seal(draft, lent);
    return parts;
  }

  #changeField<K extends keyof T & string>(name: K, next: (current: Frozen<T[K]>) => unknown): Parts {
    const field = synchronous(next((this.#value as T)[name] as Frozen<T[K]>), "the function given to updateField");
    if (field === undefined) throw this.#error("invalid", `the function given to updateField must return the new value of ${name}`);
    const parts = this.#codec.withField(this.#parts, name, field);
    this.#codec.validate({ ...(this.#value as T), [name]: field });
    return parts;
  }

  #apply(change: () => Parts): void {
    if (this.#ended) throw this.#ended;
    if (this.#unsavedAt !== undefined && performance.now() - this.#unsavedAt > this.holder.settings.maxUnsavedMs) {
      throw this.#error("unavailable", "its changes have gone unsaved for too long");
    }
    const parts = this.#run(change);
    const changes = diff(this.#parts, parts);
    if (!changes) return;
    if (this.#padding > 0) checkSize(parts, this.#codec.kind, this.#padding);
    const { unique } = this;
    const covered = unique && [...Object.keys(changes.set), ...changes.remove].find((name) => unique.all || unique.names.includes(name));
    if (covered) throw this.#error("invalid", `a unique index covers the field ${covered}, so change that in a transaction, which can report a clash`);
    const value = this.#valueOf(parts);
    this.#checkRules(changes, value);
    [this.#value, this.#parts] = [value, parts];
    this.#dirtyAt ??= performance.now();
    this.#unsavedAt ??= this.#dirtyAt;
  }

  /** Refuses changes that the declared types or an index could not take. */
  #checkRules(changes: Changes | undefined, value: Frozen<T>): void {
    const rules = this.holder.rulesOf(this.#codec.kind, this.#codec.schema);
    if (!rules || !changes) return;
    for (const name of [...Object.keys(changes.set), ...changes.remove]) {
      const misfit = misfitOf(rules, name, Object.hasOwn(changes.set, name) ? (value as Record<string, unknown>)[name] : undefined);
      if (misfit) throw this.#error("schema", `it could not be saved: ${misfit}`);
    }
  }

  /** Resolves once every earlier update is durable. */
  save(cancel: Cancel = {}): Promise<void> {
    return outsideTx("save", async () => {
      checkSignal(cancel);
      const saved = this.#afterEarlierCalls().then(() => this.flush());
      return this.holder.link.wait(saved, "outcome_unknown", "the save", cancel);
    });
  }

  async #afterEarlierCalls(): Promise<void> {
    if (this.line.empty) return;
    const place = this.line.join();
    await place.turn;
    place.leave();
  }

  /** Saves every earlier update and releases, in one commit. After `outcome_unknown` it goes on in the background: await `done`. */
  release(cancel: Cancel = {}): Promise<void> {
    return outsideTx("release", () => this.#releaseAndWait(cancel));
  }

  async #releaseAndWait(cancel: Cancel): Promise<void> {
    checkSignal(cancel);
    void this.#release("released");
    const reason = await this.holder.link.wait(this.done, "outcome_unknown", "the release", cancel);
    if (reason.code === "lost") throw hasCode(reason.cause, "outcome_unknown") ? reason.cause : reason;
  }

  #error(code: ErrorCode, why: string, cause?: unknown): CustodyError {
    const { kind } = this.#codec;
    return new CustodyError(code, `custody: ${kind} ${JSON.stringify(this.id)}: ${why}`, { kind, id: this.id, cause });
  }

  #checkOpen(): void {
    if (this.refusal) throw this.refusal;
  }

  /** Changed fields are decoded anew, so the value shares nothing with what the caller kept. */
  #valueOf(parts: Parts): Frozen<T> {
    const old = this.#value as Record<string, unknown>;
    const fields = [...parts].map(([name, text]) => [name, text === this.#parts.get(name) ? old[name] : this.#codec.decodePart(name, text)]);
    return freeze(Object.fromEntries(fields) as T);
  }

  /** The caller has the slot. */
  async #write(why: "autosave" | "save" | "release"): Promise<void> {
    if (this.#ended) throw this.#ended;
    if (this.#dirtyAt === undefined && why !== "release") return;
    const { link } = this.holder;
    const [parts, dirtyAt] = [this.#parts, this.#dirtyAt];
    const plan = { writes: [{ ...this.write(parts), release: why === "release", accepted: true }] };
    this.#dirtyAt = undefined;
    try {
      // Nobody is told an autosave's outcome, so it may go on for longer than the server remembers one.
      await link.commit(plan, why === "autosave" ? Infinity : undefined);
    } catch (error) {
      this.#dirtyAt = dirtyAt ?? this.#dirtyAt;
      if (!hasCode(error, ...FATAL, ...HOPELESS) || (HOPELESS.includes(error.code) && error.id !== this.id)) throw error;
      this.lose(`its last write was refused, or has no known outcome (${error.message})`, error);
      throw error.code === "outcome_unknown" ? error : this.#ended!;
    }
    [this.#stored, this.#unsavedAt] = [parts, this.#dirtyAt];
    this.version++;
  }

  async #release(code: "released" | "handed_off"): Promise<void> {
    if (this.#closing) return;
    // From here no new call is accepted, so none can slip in behind the last save.
    const reason = (this.#closing = this.#error(code, code === "released" ? "it was released" : "it was handed off"));
    await this.#afterEarlierCalls();
    while (!this.#ended) {
      try {
        await this.slot.runExclusive(async () => {
          await this.#write("release");
          this.#end(reason);
        });
      } catch (error) {
        if (this.#ended) return;
        this.holder.settings.onError(error);
        if (hasCode(error, "busy")) await this.autosave(); // custody_assert holds up a release, but not a save
        await sleep(1000, undefined, { ref: false });
      }
    }
  }

  #end(reason: CustodyError): void {
    this.#ended ??= reason;
    this.holder.sessions.delete(this.lease);
    this.#finish(this.#ended);
  }

  async #notify(callback: ((session: Session<T>) => unknown) | undefined): Promise<void> {
    await new Promise(setImmediate); // the caller of claim gets the session first
    try {
      if (!this.#ended) await callback?.(this);
    } catch (error) {
      this.holder.settings.onError(error);
    }
  }

  /** @internal Why the session accepts no new call, if that is so. */
  get refusal(): CustodyError | undefined {
    return this.#ended ?? this.#closing;
  }

  /** @internal */
  get kind(): string {
    return this.#codec.kind;
  }

  /** @internal */
  flush(): Promise<void> {
    return this.slot.runExclusive(() => this.#write("save"));
  }

  /** @internal */
  get unsaved(): boolean {
    return this.#unsavedAt !== undefined;
  }

  /** @internal */
  draft(): T {
    return deepCopy(this.#value) as T;
  }

  /** @internal Returns the parts of a draft, or the current ones. */
  encode(draft: T | undefined): Parts {
    return draft === undefined ? this.#parts : this.#codec.encode(draft, { parts: this.#parts, value: this.#value });
  }

  /** @internal Tells the guard what a draft holds in place of the current value. Without one, the record is deleted. */
  moved(draft: T | undefined): Write {
    return moved(this.#codec.tally(this.#value), draft === undefined ? undefined : this.#codec.tally(draft));
  }

  /** @internal Returns the write that stores parts. */
  write(parts: Parts): Write {
    return { on: { lease: this.lease, version: String(this.version) }, schema: this.#codec.schema, ...diff(this.#stored, parts) };
  }

  /** @internal Publishes what a transaction has committed. */
  committed(parts: Parts, ends: boolean): void {
    [this.#value, this.#parts] = [this.#valueOf(parts), parts];
    [this.#stored, this.#unsavedAt, this.#dirtyAt] = [parts, undefined, undefined];
    this.version++;
    if (ends) this.#end(this.#error("released", "a transaction released or deleted it"));
  }

  /** @internal Ends the session if a transaction's error shows that it cannot go on. */
  refused(error: unknown): void {
    if (!hasCode(error, ...FATAL)) return;
    const mine = error.kind === this.#codec.kind && error.id === this.id && error.code !== "not_found";
    if (mine || error.code === "outcome_unknown") this.lose("a transaction on it was refused, or has no known outcome", error);
  }

  /** @internal */
  async autosave(): Promise<void> {
    if (this.#dirtyAt === undefined || this.slot.isLocked()) return;
    await this.slot.runExclusive(() => this.#write("autosave")).catch((error: unknown) => {
      if (!this.#ended) this.holder.settings.onError(error);
    });
  }

  /** @internal Hands the record over, after the game has had its say. */
  async want(code: "released" | "handed_off"): Promise<void> {
    if (this.#wanted) return;
    this.#wanted = true;
    const { graceMs } = this.holder.settings;
    // A transaction whose function hangs must not keep the record here.
    void within<unknown>(this.done, graceMs, () => this.line.interrupt());
    if (this.#options.onWanted) await within(this.#notify(this.#options.onWanted), graceMs, () => {});
    await this.#release(code);
  }

  /** @internal */
  hintAtMail(): void {
    if (this.#mail !== "idle") this.#mail = "again";
    else if (this.#options.onMail) void this.#announceMail();
  }

  /** Hints that arrive during a call of `onMail` lead to one more call. */
  async #announceMail(): Promise<void> {
    const { link, settings } = this.holder;
    const late = () => settings.onError(this.#error("timeout", `onMail has not ended within ${link.patienceMs} ms`));
    for (let again = true; again; again = (this.#mail as string) === "again") {
      this.#mail = "running";
      await within(this.#notify(this.#options.onMail), link.patienceMs, late, { ref: false });
    }
    this.#mail = "idle";
  }

  /** @internal Ends a session that can no longer write, and gives up whatever is left of its claim. */
  lose(why: string, cause?: unknown): void {
    if (this.#ended) return;
    const reason = this.#error("lost", why + (this.unsaved ? "; changes may be unsaved" : ""), cause);
    this.#end(reason);
    if (this.unsaved) this.holder.settings.onError(reason);
    void this.holder.link.surrender(this.lease);
  }

  /** @internal Waits for the write in flight, which may be the session's own release. */
  loseUnlessEnding(): Promise<void> {
    return this.slot.runExclusive(() => this.lose("someone else has taken the record, or the database has gone back in time"));
  }
}
