import { type AssetOptions, type Tally, tally } from "./assets.js";
import { changeInPlace, describe, synchronous } from "./callbacks.js";
import { CustodyError } from "./errors.js";
import { type Frozen, type Parts, type ValueOptions, checkSize, decode, encodePart, encodeParts } from "./values.js";
import type { WireRecord } from "./wire.js";

export interface KindOptions<T> extends ValueOptions, AssetOptions<T> {
  /** Throws, or returns `false` or an `Error`, to refuse a value before it is created, changed or claimed. It must not be async. */
  validate?(value: T): unknown;
  /** Bring old records up to date, in place and without `async`. Their count is the schema number, so only ever add to the end. */
  migrations?: readonly ((fields: Record<string, unknown>) => unknown)[];
}

/** Codec turns the values of one kind into parts and back, and runs the kind's migrations and validation. */
export class Codec<T> {
  readonly #options: KindOptions<T>;

  constructor(readonly kind: string, options: KindOptions<T>) {
    this.#options = options;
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
    const fields = read(Object.entries(parts));
    const stored = encodeParts(fields, this.kind, this.#options);
    if (schema === this.schema) return { value: fields as T, parts: stored, stored };
    try {
      for (const migrate of this.#options.migrations!.slice(schema)) changeInPlace(fields, migrate, "a migration");
      const migrated = encodeParts(fields, this.kind, this.#options);
      return { value: read(migrated) as T, parts: migrated, stored };
    } catch (cause) {
      throw refuse(`a migration from schema ${schema} failed: ${describe(cause)}`, cause);
    }
  }

  decodePart(name: string, text: string): unknown {
    return decode(text, this.#options, name);
  }

  /** Returns parts in which one field has another value. */
  withField(parts: Parts, name: string, field: unknown): Parts {
    return checkSize(new Map(parts).set(name, encodePart(name, field, this.kind, this.#options)), this.kind);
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

  encode(value: T): Parts {
    const parts = encodeParts(value, this.kind, this.#options);
    this.validate(value);
    return parts;
  }
}
