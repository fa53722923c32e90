import { amountOf, checkAmount, listed, moved } from "./assets.js";
import { Checkpoint, seal } from "./drafts.js";
import { CustodyError, hasCode } from "./errors.js";
import { Handed } from "./handed.js";
import type { Kind } from "./kind.js";
import type { Link } from "./link.js";
import type { Letter, Mailbox } from "./mailbox.js";
import { type Scope, enter, innermostScope } from "./scope.js";
import type { Session } from "./session.js";
import type { Cancel } from "./time.js";
import { checkId, diff, objectsIn } from "./values.js";
import type { Outcome, Plan, Write } from "./wire.js";

interface Member {
  draft?: unknown;
}

/** A record that the function has read. */
interface Read {
  on: { kind: string; id: string; version: string; stamp: string };
  draft: unknown;
  /** Returns undefined if the draft is unchanged. */
  write(): Write | undefined;
}

/** A record to create or a letter to send. `stage` adds it to the plan, given the objects that are stored elsewhere. */
interface Addition {
  /** The kind and ID of a record. */
  key?: string;
  value: unknown;
  stage(plan: Required<Pick<Plan, "writes" | "sends">>, elsewhere: ReadonlySet<object>): void;
}

/** One run of a transaction's function. Nothing that it stages reaches a session or the database before the commit. */
export class Tx {
  readonly #members = new Map<Session<unknown>, Member>();
  readonly #loads = new Map<string, Promise<Read>>();
  readonly #reads: Read[] = [];
  readonly #released: Session<unknown>[] = [];
  readonly #deleted: Session<unknown>[] = [];
  readonly #additions: Addition[] = [];
  readonly #takes: NonNullable<Plan["takes"]> = [];
  readonly #mints: NonNullable<Plan["mints"]> = [];
  readonly #burns: NonNullable<Plan["burns"]> = [];
  /** Every object that was made for the function. */
  readonly #lent = new Set<object>();
  readonly #checkpoints = new Set<Checkpoint>();
  readonly #loading = new Set<{ scope: Scope | undefined }>();
  #dropped = false;
  #finished = false;

  /** @internal */
  constructor(sessions: Iterable<Session<unknown>>) {
    for (const session of sessions) this.admit(session);
  }

  /** Returns the value of one of the transaction's sessions, to be changed in place until the function ends. It is then frozen. */
  edit<T>(session: Session<T>): T {
    return (this.#member(session).draft ??= this.#lend(session.draft())) as T;
  }

  /** Releases a session with the commit. */
  release<T>(session: Session<T>): void {
    this.#member(session);
    this.#released.push(session);
  }

  /** Deletes a session's record with the commit. */
  delete<T>(session: Session<T>): void {
    this.#member(session);
    this.#deleted.push(session);
  }

  /**
   * Returns the value of a record that nobody holds, to be read or changed in place. If it changes first, the function runs again.
   * A function that ends without awaiting this is `invalid`.
   */
  async record<T>(kind: Kind<T>, id: string): Promise<T> {
    this.checkRunning();
    const key = `${kind.name}/${id}`;
    const created = this.#created(key);
    if (created) return created.value as T;
    if (!this.#loads.has(key)) this.#loads.set(key, this.#load(kind, id));
    const call = { scope: innermostScope() };
    this.#loading.add(call);
    try {
      return (await this.#loads.get(key)!).draft as T;
    } finally {
      this.#loading.delete(call);
      // Nobody awaits the caller, so whatever it threw on resuming would end the process.
      if (this.#dropped || call.scope?.undone) await new Promise(() => {});
    }
  }

  #created(key: string): Addition | undefined {
    return this.#additions.findLast((addition) => addition.key === key);
  }

  #lend<T>(value: T): T {
    objectsIn(value, this.#lent);
    for (const checkpoint of this.#checkpoints) checkpoint.add(value);
    return value;
  }

  async #load<T>(kind: Kind<T>, id: string): Promise<Read> {
    const record = await enter(undefined, () => kind.fetch(id)).catch((error: unknown) => {
      // The function may act on the record's absence, so that is a read too.
      if (hasCode(error, "not_found")) this.#reads.push({ on: { kind: kind.name, id, version: "0", stamp: "" }, draft: undefined, write: () => undefined });
      throw error;
    });
    const { codec } = kind;
    const { value, parts, stored } = codec.load(record);
    const on = { kind: kind.name, id, version: record.version, stamp: record.stamp };
    const before = codec.tally(value);
    const write = () => {
      const next = codec.encode(value);
      return diff(parts, next) && { on, schema: kind.schema, ...diff(stored, next), ...moved(before, codec.tally(value)) };
    };
    const read = { on, draft: this.#lend(value), write };
    this.#reads.push(read);
    return read;
  }

  /** Creates a record with the commit, which is `exists` if there is one. The function may go on changing `value`. */
  create<T>(kind: Kind<T>, id: string, value: T): void {
    this.checkRunning();
    kind.creation(id, value); // a bad value is refused where the caller can see why
    const handed = new Handed(value);
    const stage: Addition["stage"] = ({ writes }, elsewhere) => {
      const final = handed.final(elsewhere);
      writes.push({ ...kind.creation(id, final), assetsAfter: listed(kind.codec.tally(final)) });
    };
    this.#additions.push({ key: `${kind.name}/${id}`, value, stage });
  }

  /** Posts a letter with the commit, which is `not_found` without such a record. A later change to `value` alone is `invalid`. */
  send<M>(mailbox: Mailbox<M>, to: string, value: M): void {
    this.checkRunning();
    const letter = { ...mailbox.address(to), schema: mailbox.schema, value: mailbox.encode(value), assets: mailbox.assets(value) };
    const handed = new Handed(value);
    const stage: Addition["stage"] = ({ sends }, elsewhere) => {
      if (handed.changed(elsewhere)) throw new CustodyError("invalid", `custody: the letter to ${JSON.stringify(to)} was changed after tx.send; finish it first`);
      sends.push(letter);
    };
    this.#additions.push({ value, stage });
  }

  /** Removes a letter with the commit, and returns its value. Of two takers, the commit of one is `not_found`. */
  take<M>(mailbox: Mailbox<M>, to: string, letter: Letter<M>): M {
    this.checkRunning();
    this.#takes.push({ ...mailbox.address(to), letterId: checkId(letter.id), assets: mailbox.assets(letter.value) });
    return this.#lend(structuredClone(letter.value));
  }

  /** Declares that the transaction makes an amount of an asset, as a reward does. */
  mint(asset: string, amount: number | bigint, reason: string): void {
    this.#declare(this.#mints, asset, amountOf(asset, amount), reason);
  }

  /** Declares that the transaction destroys an amount of an asset, as a fee does. */
  burn(asset: string, amount: number | bigint, reason: string): void {
    this.#declare(this.#burns, asset, amountOf(asset, amount), reason);
  }

  #declare(list: NonNullable<Plan["mints"]>, asset: string, amount: bigint, reason: string): void {
    this.checkRunning();
    list.push({ asset: checkAmount(asset, amount), amount: String(amount), reason: checkId(reason) });
  }

  /** @internal */
  checkRunning(): void {
    if (this.#finished) throw new CustodyError("invalid", "custody: the transaction has finished");
    if (innermostScope()?.undone) throw new CustodyError("invalid", "custody: the nested transaction has failed");
  }

  #member<T>(session: Session<T>): Member {
    this.checkRunning();
    const member = this.#members.get(session);
    if (!member) throw new CustodyError("invalid", `custody: session ${JSON.stringify(session.id)} is not among those given to the transaction`);
    return member;
  }

  /** @internal */
  admit(session: Session<unknown>): void {
    this.#members.set(session, {});
  }

  /** @internal Whether a call of `record` has yet to return. */
  get loading(): boolean {
    return [...this.#loading].some(({ scope }) => !scope?.undone);
  }

  /** @internal */
  get finished(): boolean {
    return this.#finished;
  }

  /** @internal Remembers all that is staged, and each draft that is made until `forget`. What was read stays read. */
  checkpoint(): Checkpoint {
    const checkpoint = new Checkpoint();
    checkpoint.add([...this.#lent, ...this.#additions.map(({ value }) => value)], [this.#additions, this.#takes, this.#released, this.#deleted, this.#mints, this.#burns]);
    this.#checkpoints.add(checkpoint);
    return checkpoint;
  }

  /** @internal */
  forget(checkpoint: Checkpoint): void {
    this.#checkpoints.delete(checkpoint);
  }

  /** @internal Keeps the calls of `record` that the function left behind from ever returning. */
  dropLoads(): void {
    this.#dropped = true;
  }

  /** @internal */
  finish(): void {
    this.#finished = true;
  }

  /** Returns what the function has staged, apart from its sessions. */
  #plan() {
    const plan = { writes: [] as Write[], checks: [] as Read["on"][], sends: [] as NonNullable<Plan["sends"]>, takes: this.#takes, mints: this.#mints, burns: this.#burns };
    for (const read of this.#reads) {
      const write = read.write();
      const { kind, id, version } = read.on;
      if (write) plan.writes.push(write);
      else if (version !== "0" || !this.#created(`${kind}/${id}`)) plan.checks.push(read.on);
    }
    if (this.#additions.length === 0) return plan;
    // A change to a shared object belongs to a draft that has it, or else to whatever took it last.
    const elsewhere = objectsIn([...this.#members.values(), ...this.#reads].map(({ draft }) => draft));
    for (const addition of this.#additions.toReversed()) {
      addition.stage(plan, elsewhere);
      objectsIn(addition.value, elsewhere);
    }
    plan.sends.reverse();
    return plan;
  }

  /**
   * @internal Encodes what was staged, and waits for the sessions' writes in flight. The caller must call the result,
   * which commits, and returns the stored result if the once-key had been used.
   */
  async prepare(link: Link, once: Plan["once"], cancel: Cancel): Promise<() => Promise<string>> {
    const members = [...this.#members].map(([session, member]) => {
      const fate = this.#deleted.includes(session) ? "delete" : this.#released.includes(session) ? "release" : undefined;
      const draft = fate === "delete" ? undefined : member.draft;
      const parts = session.encode(draft);
      return { session, fate, draft, parts, assets: draft === undefined && fate !== "delete" ? undefined : session.moved(draft) };
    });
    const plan = { ...this.#plan(), once };
    for (const { draft } of [...members, ...this.#reads]) seal(draft, this.#lent);
    const slots = members.map(({ session }) => session.slot.acquire());
    const unlock = () => slots.forEach((slot) => void slot.then((release) => release()));
    try {
      await link.wait(Promise.all(slots), "busy", "an earlier write of a session", cancel);
      for (const { session } of members) if (session.ended) throw session.ended;
    } catch (error) {
      unlock();
      throw error;
    }
    return async () => {
      try {
        const held = members.map(({ session, fate, parts, assets }): Write => {
          const write = session.write(parts);
          return fate === "delete" ? { on: write.on, ...assets, delete: true } : { ...write, ...assets, release: fate === "release" };
        });
        const writes = [...held, ...plan.writes];
        if (!once && [writes, plan.checks, plan.sends, plan.takes, plan.mints, plan.burns].every(({ length }) => length === 0)) return "";
        const { replayedResult } = await link.commit({ ...plan, writes });
        if (!replayedResult) for (const { session, parts, fate } of members) session.committed(parts, fate !== undefined);
        return replayedResult;
      } catch (error) {
        for (const { session } of members) session.refused(error);
        throw error;
      } finally {
        unlock();
      }
    };
  }

  /** @internal Reports whether a commit failed because something that the function read had changed. */
  overtaken(error: unknown): boolean {
    if (!hasCode(error, "conflict", "exists") || error.constraint) return false;
    return this.#reads.some(({ on }) => on.kind === error.kind && on.id === error.id && (on.version === "0") === (error.code === "exists"));
  }

  /** @internal Asks whether what the function read still holds, and whether the once-key has been used. */
  async probe(link: Link, once: Plan["once"]): Promise<Outcome | undefined> {
    if (!once && this.#reads.length === 0) return undefined;
    return link.probe({ checks: this.#reads.map(({ on }) => on), once: once && { key: once.key, request: once.request } });
  }
}
