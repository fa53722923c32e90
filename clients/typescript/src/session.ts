import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "async-mutex";
import { CustodyError, type ErrorCode, hasCode } from "./errors.js";
import type { ClaimResponse } from "./gen/custody/v1/custody_pb.js";
import type { Holder } from "./holder.js";
import type { ClaimOptions, Kind } from "./kind.js";
import { within } from "./link.js";
import { type Frozen, type Parts, diff, freeze } from "./values.js";

/** Errors of a write after which a session's memory must never be saved. */
const FATAL: ErrorCode[] = ["lost", "conflict", "not_found", "outcome_unknown"];

/** A record that this process holds, in memory. Once it has ended, its calls throw the reason. */
export class Session<T> {
  readonly id: string;
  /** Names this claim, for `custody_assert`. */
  readonly lease: string;
  /** Resolves when the session has ended, with `released`, `handed_off` or `lost`. */
  readonly done: Promise<CustodyError>;
  /** @internal As last stored. */
  version: bigint;
  /** @internal Whoever writes has it until the outcome is known, so that one write is in flight. */
  readonly slot = new Mutex();

  readonly #kind: Kind<T>;
  readonly #holder: Holder;
  readonly #options: ClaimOptions<T>;
  #finish!: (reason: CustodyError) => void;
  #value: Frozen<T>;
  #parts: Parts;
  #stored: Parts;
  /** When the oldest change that is not stored was made, and the oldest that is not even in flight. */
  #unsavedAt: number | undefined;
  #dirtyAt: number | undefined;
  /** Resolves when the transaction that has the session lets go. */
  #lent: Promise<void> | undefined;
  #wanted = false;
  #closing: CustodyError | undefined;
  #ended: CustodyError | undefined;

  /** @internal */
  constructor(kind: Kind<T>, holder: Holder, claim: ClaimResponse, options: ClaimOptions<T>) {
    const { stored, parts, value } = kind.load(claim.record!);
    kind.validate(value);
    [this.id, this.lease, this.version] = [claim.record!.id, claim.lease, claim.record!.version];
    [this.#kind, this.#holder, this.#options] = [kind, holder, options];
    [this.#stored, this.#parts, this.#value] = [stored, parts, freeze(value)];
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

  /** Changes the value in memory, waiting only for a transaction that has the session. If `change` throws, nothing changes. */
  async update(change: (draft: T) => void): Promise<void> {
    while (this.#lent) await this.#holder.link.wait(this.#lent, "busy", "the transaction that has the session");
    this.tryUpdate(change);
  }

  /** As `update`, but throws `busy` instead of waiting. */
  tryUpdate(change: (draft: T) => void): void {
    this.#checkOpen();
    if (this.#lent) throw this.#error("busy", "a transaction has the session");
    if (this.#unsavedAt !== undefined && performance.now() - this.#unsavedAt > this.#holder.settings.maxUnsavedMs) {
      throw this.#error("unavailable", "its changes have gone unsaved for too long");
    }
    const [before, draft] = [this.#parts, this.draft()];
    if ((change(draft) as unknown) instanceof Promise) throw this.#error("invalid", "the function given to update must not be async");
    this.#checkOpen();
    if (this.#parts !== before) throw this.#error("busy", "it was updated from inside an update");
    if (this.#publish(this.#kind.encode(draft))) {
      this.#dirtyAt ??= performance.now();
      this.#unsavedAt ??= this.#dirtyAt;
    }
  }

  /** Resolves once every earlier update is durable. */
  save(): Promise<void> {
    const saved = this.slot.runExclusive(() => this.#write("save"));
    return this.#holder.link.wait(saved, "outcome_unknown", "the save");
  }

  /** Saves and releases in one commit. After `outcome_unknown` it goes on in the background: await `done`. */
  async release(): Promise<void> {
    void this.#release("released");
    const reason = await this.#holder.link.wait(this.done, "outcome_unknown", "the release");
    if (reason.code === "lost") throw hasCode(reason.cause, "outcome_unknown") ? reason.cause : reason;
  }

  #error(code: ErrorCode, why: string, cause?: unknown): CustodyError {
    const { name: kind } = this.#kind;
    return new CustodyError(code, `custody: ${kind} ${JSON.stringify(this.id)}: ${why}`, { kind, id: this.id, cause });
  }

  #checkOpen(): void {
    const refusal = this.#ended ?? this.#closing;
    if (refusal) throw refusal;
  }

  /** Changed fields are decoded anew, so the value shares nothing with what the caller kept. */
  #publish(parts: Parts): boolean {
    if (!diff(this.#parts, parts)) return false;
    const old = this.#value as Record<string, unknown>;
    const fields = [...parts].map(([name, text]) => [name, text === this.#parts.get(name) ? old[name] : this.#kind.decodePart(name, text)]);
    [this.#value, this.#parts] = [freeze(Object.fromEntries(fields) as T), parts];
    return true;
  }

  /** The caller has the slot. */
  async #write(why: "autosave" | "save" | "release"): Promise<void> {
    if (this.#ended) throw this.#ended;
    if (this.#dirtyAt === undefined && why !== "release") return;
    const { link } = this.#holder;
    const [parts, dirtyAt] = [this.#parts, this.#dirtyAt];
    const plan = { writes: [{ ...this.write(parts), release: why === "release" }] };
    this.#dirtyAt = undefined;
    try {
      await (why === "autosave" ? link.autosave(plan).catch((error: unknown) => this.#confirm(error)) : link.commit(plan));
    } catch (error) {
      this.#dirtyAt = dirtyAt ?? this.#dirtyAt;
      if (!hasCode(error, ...FATAL)) throw error;
      this.lose("its last write was refused, or has no known outcome", error);
      throw error.code === "outcome_unknown" ? error : this.#ended;
    }
    [this.#stored, this.#unsavedAt] = [parts, this.#dirtyAt];
    this.version++;
  }

  /** Accepts the refusal of an autosave if the only thing in its way was an earlier attempt at it. */
  async #confirm(refusal: unknown): Promise<void> {
    if (!hasCode(refusal, "conflict")) throw refusal;
    const verified = this.#holder.link.decide((rpc, o) => rpc.verify({ leases: [this.lease] }, o), 0);
    const standing = await verified.then(({ standings }) => standings[0], () => undefined);
    if (standing?.version !== this.version + 1n) throw refusal;
  }

  async #release(code: "released" | "handed_off"): Promise<void> {
    if (this.#closing) return;
    // From here no update is accepted, so none can slip in behind the last save.
    const reason = (this.#closing = this.#error(code, code === "released" ? "it was released" : "it was handed off"));
    while (!this.#ended) {
      try {
        await this.slot.runExclusive(async () => {
          await this.#write("release");
          this.#end(reason);
        });
      } catch (error) {
        if (this.#ended) return;
        this.#holder.settings.onError(error);
        await sleep(1000, undefined, { ref: false });
      }
    }
  }

  #end(reason: CustodyError): void {
    this.#ended ??= reason;
    this.#holder.sessions.delete(this.lease);
    this.#finish(this.#ended);
  }

  async #notify(callback: ((session: Session<T>) => unknown) | undefined): Promise<void> {
    await new Promise(setImmediate); // the caller of claim gets the session first
    try {
      if (!this.#ended) await callback?.(this);
    } catch (error) {
      this.#holder.settings.onError(error);
    }
  }

  /** @internal */
  get unsaved(): boolean {
    return this.#unsavedAt !== undefined;
  }

  /** @internal */
  draft(): T {
    return structuredClone(this.#value) as T;
  }

  /** @internal Returns the parts of a transaction's draft, or the current ones. */
  encode(draft: T | undefined): Parts {
    return draft === undefined ? this.#parts : this.#kind.encode(draft);
  }

  /** @internal Returns the write that stores parts. */
  write(parts: Parts) {
    return { on: { lease: this.lease, version: this.version }, schema: this.#kind.schema, ...diff(this.#stored, parts) };
  }

  /** @internal Keeps writes and updates away until the returned function is called. */
  async lend(): Promise<() => void> {
    const acquired = this.slot.acquire();
    let unlock: () => void;
    try {
      await this.#holder.link.wait(acquired, "busy", "an earlier write of the session");
      this.#checkOpen();
      unlock = await acquired;
    } catch (error) {
      void acquired.then((release) => release());
      throw error;
    }
    let giveBack: () => void;
    this.#lent = new Promise((resolve) => (giveBack = resolve));
    return () => {
      this.#lent = undefined;
      giveBack();
      unlock();
    };
  }

  /** @internal Publishes what a transaction has committed. */
  committed(parts: Parts, ends: boolean): void {
    this.#publish(parts);
    [this.#stored, this.#unsavedAt, this.#dirtyAt] = [parts, undefined, undefined];
    this.version++;
    if (ends) this.#end(this.#error("released", "a transaction released or deleted it"));
  }

  /** @internal Ends the session if a transaction's error shows that it cannot go on. */
  refused(error: unknown): void {
    if (!hasCode(error, ...FATAL)) return;
    const mine = error.kind === this.#kind.name && error.id === this.id && error.code !== "not_found";
    if (mine || error.code === "outcome_unknown") this.lose("a transaction on it was refused, or has no known outcome", error);
  }

  /** @internal */
  async autosave(): Promise<void> {
    if (this.#dirtyAt === undefined || this.slot.isLocked()) return;
    await this.slot.runExclusive(() => this.#write("autosave")).catch((error: unknown) => {
      if (!this.#ended) this.#holder.settings.onError(error);
    });
  }

  /** @internal Hands the record over, after the game has had its say. */
  async want(code: "released" | "handed_off"): Promise<void> {
    if (this.#wanted) return;
    this.#wanted = true;
    if (this.#options.onWanted) await within(this.#notify(this.#options.onWanted), this.#holder.settings.graceMs, () => {});
    await this.#release(code);
  }

  /** @internal */
  hintAtMail(): void {
    void this.#notify(this.#options.onMail);
  }

  /** @internal Ends a session that can no longer write, and gives up whatever is left of its claim. */
  lose(why: string, cause?: unknown): void {
    if (this.#ended) return;
    const reason = this.#error("lost", why + (this.unsaved ? "; changes may be unsaved" : ""), cause);
    this.#end(reason);
    if (this.unsaved) this.#holder.settings.onError(reason);
    void this.#holder.link.surrender(this.lease);
  }

  /** @internal Waits for the write in flight, which may be the session's own release. */
  loseUnlessEnding(): Promise<void> {
    return this.slot.runExclusive(() => this.lose("someone else has taken the record, or the database has gone back in time"));
  }
}
