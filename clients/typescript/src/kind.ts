import { CustodyError } from "./errors.js";
import type { Record as WireRecord } from "./gen/custody/v1/custody_pb.js";
import type { Holder } from "./holder.js";
import type { Plan } from "./link.js";
import { Session } from "./session.js";
import { type Parts, type ValueOptions, decode, diff, encodeParts } from "./values.js";

export interface KindOptions<T> extends ValueOptions {
  /** Throws to refuse a value before it is created, changed or claimed. */
  validate?(value: T): void;
  /** Bring old records up to date, in place. Their count is the schema number, so only ever add to the end. */
  migrations?: readonly ((fields: Record<string, unknown>) => void)[];
}

export interface ClaimOptions<T> {
  /** How long to wait for a live holder to hand over: at most 30,000, the default. With 0, a held record is `held` at once. */
  waitMs?: number;
  /** Called when a claimant or `close` wants the record. It has `graceMs` for last updates; then the session is released. */
  onWanted?(session: Session<T>): unknown;
  /** Called when letters may be waiting. */
  onMail?(session: Session<T>): unknown;
}

/** A record as last saved. Its value belongs to the caller. */
export interface Snapshot<T> {
  readonly id: string;
  readonly version: bigint;
  readonly stamp: string;
  /** The server that holds it, or "". That server may have newer values in memory. */
  readonly holder: string;
  value: T;
}

export interface Letter<M> {
  readonly id: string;
  readonly sent: Date;
  readonly value: M;
}

/** A set of records whose values are plain objects of type T. */
export class Kind<T> {
  readonly #holder: Holder;
  readonly #options: KindOptions<T>;

  /** @internal */
  constructor(holder: Holder, readonly name: string, options: KindOptions<T>) {
    [this.#holder, this.#options] = [holder, options];
  }

  /** The schema number that this process reads and writes. */
  get schema(): number {
    return this.#options.migrations?.length ?? 0;
  }

  /** Stores a new record, or throws `exists`. */
  async create(id: string, value: T): Promise<void> {
    await this.#commit({ writes: [this.creation(id, value)] });
  }

  /** Reads a record, held or not, or throws `not_found`. */
  async get(id: string): Promise<Snapshot<T>> {
    return this.#snapshot(await this.fetch(id));
  }

  /** Stores a snapshot's value. Throws `conflict` if the record has changed since, or `held`. */
  async put({ id, version, stamp, value }: Snapshot<T>): Promise<void> {
    const parts = this.encode(value);
    const { stored } = this.load(await this.fetch(id));
    await this.#commit({ writes: [{ on: { kind: this.name, id, version, stamp }, schema: this.schema, ...diff(stored, parts) }] });
  }

  /** Deletes a record under the conditions of `put`. Throws `has_mail` while letters wait for it. */
  async delete({ id, version, stamp }: Snapshot<T>): Promise<void> {
    await this.#commit({ writes: [{ on: { kind: this.name, id, version, stamp }, delete: true }] });
  }

  /** Streams records in the byte order of their IDs, page by page. */
  async *list({ prefix = "", after = "" } = {}): AsyncGenerator<Snapshot<T>> {
    do {
      const page = await this.#holder.link.call((rpc, o) => rpc.list({ kind: this.name, prefix, after }, o));
      for (const record of page.records) yield this.#snapshot(record);
      after = page.next;
    } while (after);
  }

  /** Takes custody of a record, asking a live holder to hand it over. Throws `not_found`, `held` or `schema`. */
  async claim(id: string, options: ClaimOptions<T> = {}): Promise<Session<T>> {
    const [holder, { link }, { waitMs = 30_000 }] = [this.#holder, this.#holder, options];
    holder.checkOpen();
    const request = { requestId: link.requestId(), holder: holder.handle, kind: this.name, id: checkId(id), schema: this.schema, waitMs };
    let hasMail = false;
    const claimed = holder.claiming(this.name, id, async () => {
      const reply = await link.decide((rpc, o) => rpc.claim(request, o), waitMs);
      try {
        holder.checkOpen();
        hasMail = reply.hasMail;
        return new Session(this, holder, reply, options);
      } catch (error) {
        await link.surrender(reply.lease);
        throw error;
      }
    });
    try {
      const session = await link.wait(claimed, "unavailable", "the claim", waitMs);
      if (hasMail) session.hintAtMail();
      return session;
    } catch (error) {
      claimed.then((late) => late.lose("nobody waited for its claim"), () => {});
      throw error;
    }
  }

  /** Returns the mailbox with this name. It does no I/O. */
  mailbox<M>(name: string, options: ValueOptions = {}): Mailbox<M> {
    return new Mailbox(this.#holder, this.name, name, options);
  }

  async #commit(plan: Plan): Promise<void> {
    await this.#holder.link.wait(this.#holder.link.commit(plan), "outcome_unknown", "the commit");
  }

  #snapshot(record: WireRecord): Snapshot<T> {
    const { id, version, stamp, holder } = record;
    return { id, version, stamp, holder, value: this.load(record).value };
  }

  /** @internal */
  async fetch(id: string): Promise<WireRecord> {
    checkId(id);
    return (await this.#holder.link.call((rpc, o) => rpc.get({ kind: this.name, id }, o))).record!;
  }

  /** @internal */
  creation(id: string, value: T) {
    return { on: { kind: this.name, id: checkId(id) }, schema: this.schema, set: Object.fromEntries(this.encode(value)) };
  }

  /** @internal Returns a record's value and parts after migration, and its parts as stored, all in this client's spelling. */
  load({ id, schema, parts }: WireRecord): { value: T; parts: Parts; stored: Parts } {
    const refuse = (why: string, cause?: unknown) =>
      new CustodyError("schema", `custody: ${this.name} ${JSON.stringify(id)}: ${why}`, { kind: this.name, id, cause });
    if (schema > this.schema) throw refuse(`it is stored at schema ${schema}, and this server knows only ${this.schema}`);
    const read = (texts: Iterable<[string, string]>) => Object.fromEntries([...texts].map(([name, text]) => [name, this.decodePart(name, text)]));
    const fields = read(Object.entries(parts));
    const stored = encodeParts(fields, this.name);
    if (schema === this.schema) return { value: fields as T, parts: stored, stored };
    try {
      for (const migrate of this.#options.migrations!.slice(schema)) migrate(fields);
      const migrated = encodeParts(fields, this.name);
      return { value: read(migrated) as T, parts: migrated, stored };
    } catch (cause) {
      throw refuse(`a migration from schema ${schema} failed: ${String(cause)}`, cause);
    }
  }

  /** @internal */
  decodePart(name: string, text: string): unknown {
    return decode(text, this.#options, name);
  }

  /** @internal */
  validate(value: T): void {
    try {
      this.#options.validate?.(value);
    } catch (cause) {
      throw new CustodyError("invalid", `custody: ${this.name}: validate refused it: ${String(cause)}`, { kind: this.name, cause });
    }
  }

  /** @internal */
  encode(value: T): Parts {
    const parts = encodeParts(value, this.name);
    this.validate(value);
    return parts;
  }
}

/** @internal Protobuf would turn half a surrogate pair into U+FFFD, and so two IDs into one. */
export function checkId(id: string): string {
  if (typeof id !== "string" || !id.isWellFormed()) throw new CustodyError("invalid", "custody: an ID or a key must be a well-formed string");
  return id;
}

/** Carries letters of type M to the records of one kind. `Tx.send` and `Tx.take` post and remove them. */
export class Mailbox<M> {
  readonly #holder: Holder;
  readonly #options: ValueOptions;

  /** @internal */
  constructor(holder: Holder, readonly kind: string, readonly name: string, options: ValueOptions) {
    [this.#holder, this.#options] = [holder, options];
  }

  /** Streams the letters that wait for a record, oldest first. */
  async *list(id: string): AsyncGenerator<Letter<M>> {
    const address = this.address(id);
    let after = "";
    do {
      const page = await this.#holder.link.call((rpc, o) => rpc.listMail({ ...address, after }, o));
      for (const letter of page.letters) {
        yield { id: letter.id, sent: new Date(Number(letter.sentUs / 1000n)), value: decode(letter.value, this.#options) as M };
      }
      after = page.next;
    } while (after);
  }

  /** @internal */
  address(id: string) {
    return { kind: this.kind, id: checkId(id), mailbox: this.name };
  }
}
