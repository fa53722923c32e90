import { type AssetOptions, type Tally, tally } from "./assets.js";
import { changeInPlace, describe, synchronous } from "./callbacks.js";
import { CustodyError } from "./errors.js";
import { mapFloats } from "./rules.js";
import { type Encoded, type Frozen, Imprecise, type Parts, type ValueOptions, checkSize, decode, encodePart, encodeParts, exact, mayBeLarge, rounded } from "./values.js";
import type { Rules, WireRecord } from "./wire.js";

export interface KindOptions<T> extends ValueOptions, AssetOptions<T> {
  /** Throws, or returns `false` or an `Error`, to refuse a value before it is created, changed or claimed. It must not be async. */
  validate?(value: T): unknown;
  /** Bring old records up to date, in place and without `async`. Their count is the schema number, so only ever add to the end. */
  migrations?: readonly ((fields: Record<string, unknown>) => unknown)[];
}

/** Codec turns the values of one kind into parts and back, and runs the kind's migrations and validation. */
export class Codec<T> {
  readonly #options: KindOptions<T>;
  readonly #rules: Rules | undefined;

  constructor(readonly kind: string, options: KindOptions<T>, rules?: Rules) {
    [this.#options, this.#rules] = [options, rules];
  }

  /** Returns a codec that knows from these rules which numbers are floats. */
  under(rules: Rules | undefined): Codec<T> {
    return new Codec(this.kind, this.#options, rules);
  }

  get schema(): number {
    return this.#options.migrations?.length ?? 0;
  }

  /** Returns a record's value and parts after migration, and its parts as stored, all in this client's spelling. */
  load({ id, schema, parts }: WireRecord): { value: T; parts: Parts; stored: Parts } {
    const refuse = (why: string, cause?: unknown) =>
      new CustodyError("schema", `custody: ${this.kind} ${JSON.stringify(id)}: ${why}`, { kind: this.kind, id, cause });
    if (schema > this.schema) throw refuse(`it is stored at schema ${schema}, and this server knows only ${this.schema}`);
    const read = (texts: Iterable<[string, string]>) => Object.fromEntries([...texts].map(([name, text]) => [name, this.decodePart(name, text)]));
    if (schema === this.schema) {
      const fields = read(Object.entries(parts));
      const stored = this.#encodeParts(fields);
      return { value: fields as T, parts: stored, stored };
    }
    // The rules say nothing of an older schema.
    const fields = Object.fromEntries(Object.entries(parts).map(([name, text]) => [name, decode(text, this.#options, name)]));
    const stored = encodeParts(fields, this.kind, this.#options);
    try {
      for (const migrate of this.#options.migrations!.slice(schema)) changeInPlace(fields, migrate, "a migration");
      const value = read(this.#encodeParts(fields));
      return { value: value as T, parts: this.#encodeParts(value), stored };
    } catch (cause) {
      throw refuse(`a migration from schema ${schema} failed: ${describe(cause)}`, cause);
    }
  }

  decodePart(name: string, text: string): unknown {
    const field = decode(text, this.#options, name);
    return this.#rules && mayBeLarge(text) ? this.#mapFloats(this.#rules, { [name]: field }, Number)[name] : field;
  }

  #mapFloats<V>(rules: Rules, record: V, change: (n: number | bigint) => unknown): V {
    return mapFloats(rules, record, this.#options.bigints ?? [], change) as V;
  }

  /** Calls `encode` with a record. If that has too large a number, it tries again with its large floats as their digits. */
  #allowingFloats<V, R>(record: V, encode: (record: V) => R): R {
    try {
      return encode(record);
    } catch (error) {
      if (!(error instanceof Imprecise) || !this.#rules) throw error;
      return encode(this.#mapFloats(this.#rules, record, (n) => (typeof n === "number" && rounded(n) ? exact(String(n)) : n)));
    }
  }

  #encodeParts(value: unknown, before?: Encoded): Parts {
    return this.#allowingFloats(value, (record) => encodeParts(record, this.kind, this.#options, before));
  }

  /** Returns parts in which one field has another value. */
  withField(parts: Parts, name: string, field: unknown): Parts {
    const text = this.#allowingFloats({ [name]: field }, (record) => encodePart(name, record[name], this.kind, this.#options));
    return checkSize(new Map(parts).set(name, text), this.kind);
  }

  tally(value: T | Frozen<T>): Tally {
    return tally(this.#options, value);
  }

  validate(value: T): void {
    try {
      const verdict = synchronous(this.#options.validate?.(value), "validate");
      if (verdict instanceof Error) throw verdict;
      if (verdict === false) throw new Error("it returned false");
    } catch (cause) {
      throw new CustodyError("invalid", `custody: ${this.kind}: validate refused it: ${describe(cause)}`, { kind: this.kind, cause });
    }
  }

  encode(value: T, before?: Encoded): Parts {
    const parts = this.#encodeParts(value, before);
    this.validate(value);
    return parts;
  }
}
