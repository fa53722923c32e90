import { CustodyError, hasCode } from "./errors.js";
import type { Letter, Kind, Mailbox } from "./kind.js";
import type { Link, Plan, Write } from "./link.js";
import type { Session } from "./session.js";
import { diff, encode } from "./values.js";

interface Member {
  draft?: unknown;
  fate?: "release" | "delete";
}

/** A record that the function has read. */
interface Read {
  on: { kind: string; id: string; version: bigint; stamp: string };
  draft: unknown;
  /** Returns undefined if the draft is unchanged. */
  write(): Write | undefined;
}

/** One run of a transaction's function. Nothing that it stages reaches a session or the database before the commit. */
export class Tx {
  readonly #members: Map<Session<unknown>, Member>;
  readonly #loads = new Map<string, Promise<Read>>();
  readonly #reads: Read[] = [];
  readonly #creations: Write[] = [];
  readonly #sends: NonNullable<Plan["sends"]> = [];
  readonly #takes: NonNullable<Plan["takes"]> = [];
  #finished = false;

  /** @internal */
  constructor(sessions: readonly Session<unknown>[]) {
    this.#members = new Map(sessions.map((session) => [session, {}]));
  }

  /** Returns the value of one of the transaction's sessions, to be changed in place. */
  edit<T>(session: Session<T>): T {
    return (this.#member(session).draft ??= session.draft()) as T;
  }

  /** Releases a session with the commit. */
  release<T>(session: Session<T>): void {
    this.#member(session).fate ??= "release";
  }

  /** Deletes a session's record with the commit. */
  delete<T>(session: Session<T>): void {
    this.#member(session).fate = "delete";
  }

  /** Returns the value of a record that nobody holds, to be read or changed in place. If it changes first, the function runs again. */
  async record<T>(kind: Kind<T>, id: string): Promise<T> {
    this.#checkRunning();
    const key = `${kind.name}/${id}`;
    if (!this.#loads.has(key)) this.#loads.set(key, this.#load(kind, id));
    return (await this.#loads.get(key)!).draft as T;
  }

  async #load<T>(kind: Kind<T>, id: string): Promise<Read> {
    const record = await kind.fetch(id).catch((error: unknown) => {
      // The function may act on the record's absence, so that is a read too.
      if (hasCode(error, "not_found")) this.#reads.push({ on: { kind: kind.name, id, version: 0n, stamp: "" }, draft: undefined, write: () => undefined });
      throw error;
    });
    const { value, parts, stored } = kind.load(record);
    const on = { kind: kind.name, id, version: record.version, stamp: record.stamp };
    const write = () => {
      const next = kind.encode(value);
      return diff(parts, next) && { on, schema: kind.schema, ...diff(stored, next) };
    };
    const read = { on, draft: value, write };
    this.#reads.push(read);
    return read;
  }

  /** Creates a record with the commit, which is `exists` if there is one. */
  create<T>(kind: Kind<T>, id: string, value: T): void {
    this.#checkRunning();
    const creation = kind.creation(id, value);
    const absence = this.#reads.find(({ on }) => on.kind === kind.name && on.id === id && on.version === 0n);
    if (absence && !absence.write()) absence.write = () => creation;
    else this.#creations.push(creation);
  }

  /** Posts a letter with the commit, which is `not_found` without such a record. */
  send<M>(mailbox: Mailbox<M>, to: string, value: M): void {
    this.#checkRunning();
    this.#sends.push({ ...mailbox.address(to), value: encode(value, "the letter") });
  }

  /** Removes a letter with the commit, and returns its value. Of two takers, the commit of one is `not_found`. */
  take<M>(mailbox: Mailbox<M>, to: string, letter: Letter<M>): M {
    this.#checkRunning();
    this.#takes.push({ ...mailbox.address(to), letterId: letter.id });
    return structuredClone(letter.value);
  }

  #checkRunning(): void {
    if (this.#finished) throw new CustodyError("invalid", "custody: the transaction has finished");
  }

  #member<T>(session: Session<T>): Member {
    this.#checkRunning();
    const member = this.#members.get(session as Session<unknown>);
    if (!member) throw new CustodyError("invalid", `custody: session ${JSON.stringify(session.id)} is not among those given to the transaction`);
    return member;
  }

  /** @internal Commits, and returns the stored result if the once-key had been used. */
  async commit(link: Link, once: Plan["once"]): Promise<string> {
    this.#finished = true;
    const members = [...this.#members].map(([session, { draft, fate }]) => {
      if (session.ended) throw session.ended;
      const parts = session.encode(fate === "delete" ? undefined : draft);
      const write = session.write(parts);
      return { session, parts, fate, write: fate === "delete" ? { on: write.on, delete: true } : { ...write, release: fate === "release" } };
    });
    const writes: Write[] = [...members.map(({ write }) => write), ...this.#creations];
    const checks: Read["on"][] = [];
    for (const read of this.#reads) {
      const write = read.write();
      if (write) writes.push(write);
      else checks.push(read.on);
    }
    if (!once && writes.length + checks.length + this.#sends.length + this.#takes.length === 0) return "";
    try {
      const { replayedResult } = await link.commit({ writes, checks, sends: this.#sends, takes: this.#takes, once });
      if (!replayedResult) for (const { session, parts, fate } of members) session.committed(parts, fate !== undefined);
      return replayedResult;
    } catch (error) {
      for (const { session } of members) session.refused(error);
      throw error;
    }
  }

  /** @internal Reports whether a commit failed because something that the function read had changed. */
  overtaken(error: unknown): boolean {
    if (!hasCode(error, "conflict", "exists") || [...this.#members.keys()].some((session) => session.ended)) return false;
    return this.#reads.some(({ on }) => on.kind === error.kind && on.id === error.id && (on.version === 0n) === (error.code === "exists"));
  }

  /** @internal Reports whether the function may have failed only because it read records at different moments. */
  async abandon(link: Link): Promise<boolean> {
    this.#finished = true;
    if (this.#reads.length < 2) return false;
    return link.commit({ checks: this.#reads.map(({ on }) => on) }).then(() => false, (error: unknown) => this.overtaken(error));
  }
}
