import { Codec, type KindOptions } from "./codec.js";
import { CustodyError } from "./errors.js";
import type { Holder } from "./holder.js";
import { Mailbox, type MailboxOptions } from "./mailbox.js";
import { Index } from "./query.js";
import { outsideTx } from "./scope.js";
import { type ClaimOptions, Session } from "./session.js";
import { type Cancel, checkSignal } from "./time.js";
import { Imprecise, checkId, diff, mayBeLarge } from "./values.js";
import type { WireRecord, Write } from "./wire.js";

const MAX_WAIT_MS = 30_000;

/** A record as last saved. Its value belongs to the caller. */
export interface Snapshot<T> {
  readonly id: string;
  readonly version: bigint;
  readonly stamp: string;
  /** The server that holds it, or "". That server may have newer values in memory. */
  readonly holder: string;
  value: T;
}

/** A stored state of a record that history has kept. */
export interface Point {
  readonly version: bigint;
  readonly at: Date;
  /** The ID of the logged commit that stored it, or "". */
  readonly commit: string;
  /** The operation and its server, as far as they are known. */
  readonly name: string;
  readonly server: string;
  readonly deleted: boolean;
}

/** A set of records whose values are plain objects of type T. */
export class Kind<T> {
  readonly #codec: Codec<T>;
  readonly #holder: Holder;

  /** @internal */
  constructor(holder: Holder, readonly name: string, options: KindOptions<T>) {
    [this.#holder, this.#codec] = [holder, new Codec(name, options)];
  }

  /** The schema number that this process reads and writes. */
  get schema(): number {
    return this.#codec.schema;
  }

  /** Stores a new record, or throws `exists`. */
  create(id: string, value: T, cancel: Cancel = {}): Promise<void> {
    return this.#write("create", cancel, () => this.#withFloats(() => this.creation(id, value), cancel));
  }

  /** Reads a record, held or not, or throws `not_found`. */
  async get(id: string, cancel: Cancel = {}): Promise<Snapshot<T>> {
    return this.#snapshot(await this.fetch(id, cancel), cancel);
  }

  /** Stores a snapshot's value. Throws `conflict` if the record has changed since, or `held`. */
  put(snapshot: Snapshot<T>, cancel: Cancel = {}): Promise<void> {
    return this.#write("put", cancel, async () => {
      const [on, parts] = [this.#basis(snapshot), await this.#withFloats(() => this.codec.encode(snapshot.value), cancel)];
      const { stored } = this.codec.load(await this.fetch(snapshot.id, cancel));
      return { on, schema: this.schema, ...diff(stored, parts) };
    });
  }

  /** Deletes a record under the conditions of `put`. Throws `has_mail` while letters wait for it. */
  delete(snapshot: Snapshot<T>, cancel: Cancel = {}): Promise<void> {
    return this.#write("delete", cancel, () => ({ on: this.#basis(snapshot), delete: true }));
  }

  /** Streams records in the byte order of their IDs, page by page. */
  async *list({ prefix, after, signal }: Cancel & { prefix?: string; after?: string } = {}): AsyncGenerator<Snapshot<T>> {
    for await (const { records } of this.#holder.link.pages("List", { kind: this.name, prefix, after }, { signal })) {
      for (const record of records) yield await this.#snapshot(record, { signal });
    }
  }

  /** Takes custody of a record, asking a live holder to hand it over. Throws `not_found`, `held` or `schema`. */
  claim(id: string, options: ClaimOptions<T> = {}): Promise<Session<T>> {
    return outsideTx("claim", () => this.#claim(id, options));
  }

  /** As `claim`, but a record that does not exist is created with `value`, in the same commit. */
  claimOrCreate(id: string, value: T, options: ClaimOptions<T> = {}): Promise<Session<T>> {
    return outsideTx("claimOrCreate", async () => {
      const write = this.#withFloats(() => this.creation(id, value), options);
      return this.#claim(id, options, { parts: (write instanceof Promise ? await write : write).set });
    });
  }

  async #claim(id: string, options: ClaimOptions<T>, create?: { parts: Write["set"] }): Promise<Session<T>> {
    const [holder, { link }, { waitMs = MAX_WAIT_MS }] = [this.#holder, this.#holder, options];
    holder.checkOpen();
    checkSignal(options);
    const knownRules = holder.rulesOf(this.name, this.schema)?.id;
    const request = { holder: holder.handle, kind: this.name, id: checkId(id), schema: this.schema, waitMs, create, knownRules };
    const claimed = holder.claiming(this.name, id, async () => {
      const reply = await link.decide("Claim", request, waitMs);
      holder.learn(reply.rules);
      try {
        holder.checkOpen();
        const session = new Session(this.codec, holder, reply, options);
        if (reply.hasMail) session.hintAtMail();
        return session;
      } catch (error) {
        await link.surrender(reply.lease);
        throw error;
      }
    });
    try {
      return await link.wait(claimed, "unavailable", "the claim", options, waitMs);
    } catch (error) {
      claimed.then((late) => late.lose("nobody waited for its claim"), () => {});
      throw error;
    }
  }

  /** Returns the mailbox with this name. It does no I/O. */
  mailbox<M>(name: string, options: MailboxOptions<M> = {}): Mailbox<M> {
    return new Mailbox(this.#holder, this.name, checkId(name), options);
  }

  /** Returns the index with this name. It does no I/O. */
  index(name: string): Index<Snapshot<T>> {
    return new Index(this.#holder.link, this.name, name, (record, cancel) => this.#snapshot(record, cancel));
  }

  /** Streams a record's restore points, newest first, starting with its current state. */
  async *history(id: string, cancel: Cancel = {}): AsyncGenerator<Point> {
    let beforeUs = "0";
    do {
      const page = await this.#holder.link.call("ListPoints", { kind: this.name, id: checkId(id), beforeUs }, cancel);
      // Rounding up lets `at` find the point by its own time.
      for (const { version, atUs, ...rest } of page.points) yield { ...rest, version: BigInt(version), at: new Date(Math.ceil(Number(atUs) / 1000)) };
      beforeUs = page.nextUs;
    } while (beforeUs !== "0");
  }

  /** Reads a record at its newest restore point not after a time, or throws `not_found`. No `put` can be based on it. */
  async at(id: string, time: Date, cancel: Cancel = {}): Promise<Snapshot<T>> {
    if (!(time instanceof Date) || Number.isNaN(time.getTime())) throw new CustodyError("invalid", "custody: at takes a valid Date");
    const atUs = String(BigInt(time.getTime()) * 1000n);
    return this.#snapshot((await this.#holder.link.call("GetAt", { kind: this.name, id: checkId(id), atUs }, cancel)).record, cancel);
  }

  /** Takes a record by handoff, and removes it for good, with its letters and its history. */
  erase(id: string, cancel: Cancel = {}): Promise<void> {
    const { link } = this.#holder;
    return outsideTx("erase", async () => {
      checkSignal(cancel);
      await link.wait(link.decide("Erase", { kind: this.name, id: checkId(id) }, MAX_WAIT_MS), "outcome_unknown", "the erasure", cancel, MAX_WAIT_MS);
    });
  }

  /** Holds operators and other writers to the JSON Schema of a record while this process is live. */
  async declare(jsonSchema: object, cancel: Cancel = {}): Promise<void> {
    await this.#holder.declare({ kind: this.name, mailbox: "", schema: this.schema, jsonSchema: JSON.stringify(jsonSchema) }, cancel);
  }

  #write(name: string, cancel: Cancel, build: () => Write | Promise<Write>): Promise<void> {
    const { link } = this.#holder;
    const commit = async () => {
      const write = await build();
      checkSignal(cancel);
      await link.wait(link.commit({ writes: [write] }), "outcome_unknown", "the commit", cancel);
    };
    return outsideTx(name, () => this.#holder.track(commit()));
  }

  #basis({ id, version, stamp }: Snapshot<T>): Write["on"] {
    return { kind: this.name, id: checkId(id), version: String(BigInt(version)), stamp: checkId(stamp) };
  }

  /** Encodes at once if it can. A number that is too large may be a float of a declared type that this process has yet to hear of. */
  #withFloats<R>(encode: () => R, cancel: Cancel): R | Promise<R> {
    try {
      return encode();
    } catch (error) {
      if (!(error instanceof Imprecise)) throw error;
      return this.#fetchRules(cancel).then(encode);
    }
  }

  /** Fetches the rules if the record may have a large float, and they are not known. */
  async #prepareFor({ parts }: WireRecord, cancel: Cancel): Promise<void> {
    if (!this.#holder.rulesOf(this.name, this.schema) && Object.values(parts).some(mayBeLarge)) await this.#fetchRules(cancel);
  }

  async #fetchRules(cancel: Cancel): Promise<void> {
    this.#holder.learn((await this.#holder.link.call("GetRules", { kind: this.name, schema: this.schema }, cancel)).rules);
  }

  async #snapshot(record: WireRecord, cancel: Cancel): Promise<Snapshot<T>> {
    await this.#prepareFor(record, cancel);
    const { id, version, stamp, holder } = record;
    return { id, version: BigInt(version), stamp, holder, value: this.codec.load(record).value };
  }

  /** @internal */
  async fetch(id: string, cancel: Cancel = {}): Promise<WireRecord> {
    const { record } = await this.#holder.link.call("Get", { kind: this.name, id: checkId(id) }, cancel);
    await this.#prepareFor(record, cancel);
    return record;
  }

  /** @internal Keep it for as long as its values, since the rules that tell it of floats may change. */
  get codec(): Codec<T> {
    return this.#codec.under(this.#holder.rulesOf(this.name, this.schema));
  }

  /** @internal */
  creation(id: string, value: T): Write {
    return { on: { kind: this.name, id: checkId(id) }, schema: this.schema, set: Object.fromEntries(this.codec.encode(value)) };
  }
}
