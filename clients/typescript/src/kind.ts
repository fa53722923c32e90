import { changeInPlace, describe } from "./callbacks.js";
import { Codec, type KindOptions } from "./codec.js";
import { CustodyError } from "./errors.js";
import type { Letter as WireLetter, Record as WireRecord } from "./gen/custody/v1/custody_pb.js";
import type { Holder } from "./holder.js";
import type { Write } from "./link.js";
import { outsideTx } from "./scope.js";
import { type ClaimOptions, Session } from "./session.js";
import { type ValueOptions, decode, diff, encode } from "./values.js";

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

export interface MailboxOptions extends ValueOptions {
  /** Bring old letters up to date, as a kind's do its records. A letter that is no object has the one field `value`. */
  migrations?: KindOptions<unknown>["migrations"];
}

/** A set of records whose values are plain objects of type T. */
export class Kind<T> {
  /** @internal */
  readonly codec: Codec<T>;
  readonly #holder: Holder;

  /** @internal */
  constructor(holder: Holder, readonly name: string, options: KindOptions<T>) {
    [this.#holder, this.codec] = [holder, new Codec(name, options)];
  }

  /** The schema number that this process reads and writes. */
  get schema(): number {
    return this.codec.schema;
  }

  /** Stores a new record, or throws `exists`. */
  create(id: string, value: T): Promise<void> {
    return this.#write("create", () => this.creation(id, value));
  }

  /** Reads a record, held or not, or throws `not_found`. */
  async get(id: string): Promise<Snapshot<T>> {
    return this.#snapshot(await this.fetch(id));
  }

  /** Stores a snapshot's value. Throws `conflict` if the record has changed since, or `held`. */
  put(snapshot: Snapshot<T>): Promise<void> {
    return this.#write("put", async () => {
      const { id, version, stamp, value } = snapshot;
      const parts = this.codec.encode(value);
      const { stored } = this.codec.load(await this.fetch(id));
      return { on: { kind: this.name, id, version, stamp }, schema: this.schema, ...diff(stored, parts) };
    });
  }

  /** Deletes a record under the conditions of `put`. Throws `has_mail` while letters wait for it. */
  delete(snapshot: Snapshot<T>): Promise<void> {
    return this.#write("delete", () => ({ on: { kind: this.name, id: snapshot.id, version: snapshot.version, stamp: snapshot.stamp }, delete: true }));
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
  claim(id: string, options: ClaimOptions<T> = {}): Promise<Session<T>> {
    return outsideTx("claim", () => this.#claim(id, options));
  }

  async #claim(id: string, options: ClaimOptions<T>): Promise<Session<T>> {
    const [holder, { link }, { waitMs = 30_000 }] = [this.#holder, this.#holder, options];
    holder.checkOpen();
    const request = { requestId: link.requestId(), holder: holder.handle, kind: this.name, id: checkId(id), schema: this.schema, waitMs };
    let hasMail = false;
    const claimed = holder.claiming(this.name, id, async () => {
      const reply = await link.decide((rpc, o) => rpc.claim(request, o), waitMs);
      try {
        holder.checkOpen();
        hasMail = reply.hasMail;
        return new Session(this.codec, holder, reply, options);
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
  mailbox<M>(name: string, options: MailboxOptions = {}): Mailbox<M> {
    return new Mailbox(this.#holder, this.name, name, options);
  }

  #write(name: string, build: () => Write | Promise<Write>): Promise<void> {
    const { link } = this.#holder;
    const commit = async () => void (await link.wait(link.commit({ writes: [await build()] }), "outcome_unknown", "the commit"));
    return outsideTx(name, () => this.#holder.track(commit()));
  }

  #snapshot(record: WireRecord): Snapshot<T> {
    const { id, version, stamp, holder } = record;
    return { id, version, stamp, holder, value: this.codec.load(record).value };
  }

  /** @internal */
  async fetch(id: string): Promise<WireRecord> {
    checkId(id);
    return (await this.#holder.link.call((rpc, o) => rpc.get({ kind: this.name, id }, o))).record!;
  }

  /** @internal */
  creation(id: string, value: T): Write {
    return { on: { kind: this.name, id: checkId(id) }, schema: this.schema, set: Object.fromEntries(this.codec.encode(value)) };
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
  readonly #options: MailboxOptions;

  /** @internal */
  constructor(holder: Holder, readonly kind: string, readonly name: string, options: MailboxOptions) {
    [this.#holder, this.#options] = [holder, options];
  }

  /** The schema number of the letters that this process reads and sends. */
  get schema(): number {
    return this.#options.migrations?.length ?? 0;
  }

  /** Streams the letters that wait for a record, oldest first. If some cannot be read, it throws `schema` after all the others. */
  async *list(id: string): AsyncGenerator<Letter<M>> {
    const address = this.address(id);
    let after = "";
    let unread: CustodyError | undefined;
    do {
      const page = await this.#holder.link.call((rpc, o) => rpc.listMail({ ...address, after }, o));
      for (const letter of page.letters) {
        let value: M;
        try {
          value = this.#open(letter) as M;
        } catch (cause) {
          const message = `custody: letter ${letter.id} in mailbox ${JSON.stringify(this.name)} cannot be read: ${describe(cause)}`;
          unread ??= new CustodyError("schema", message, { kind: this.kind, id, cause });
          continue;
        }
        yield { id: letter.id, sent: new Date(Number(letter.sentUs / 1000n)), value };
      }
      after = page.next;
    } while (after);
    if (unread) throw unread;
  }

  #open({ schema, value: text }: WireLetter): unknown {
    if (schema > this.schema) throw new Error(`it is stored at schema ${schema}, and this server knows only ${this.schema}`);
    const value = decode(text, this.#options);
    if (schema === this.schema) return value;
    const bare = !text.trimStart().startsWith("{");
    const fields = (bare ? { value } : value) as Record<string, unknown>;
    for (const migrate of this.#options.migrations!.slice(schema)) changeInPlace(fields, migrate, "a migration");
    return decode(this.encode((bare && Object.keys(fields).join() === "value" ? fields.value : fields) as M), this.#options);
  }

  /** @internal */
  encode(value: M): string {
    return encode(value, "the letter", this.#options);
  }

  /** @internal */
  address(id: string): { kind: string; id: string; mailbox: string } {
    return { kind: this.kind, id: checkId(id), mailbox: this.name };
  }
}
