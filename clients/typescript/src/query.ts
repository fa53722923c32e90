import { CustodyError } from "./errors.js";
import type { Link } from "./link.js";
import type { Cancel } from "./time.js";
import { checkId, encode } from "./values.js";
import type { Request, WireRecord } from "./wire.js";

/** A value of one of an index's paths. */
export type Key = string | number | bigint | boolean | Date;

/** Selects the entries of an index, in the order of their keys and then of their records' IDs. */
export interface Query extends Cancel {
  /** The values of the leading paths. */
  equal?: readonly Key[];
  /** Bounds on the next path, both inclusive. */
  from?: Key;
  to?: Key;
  descending?: boolean;
}

/** Queries an index, which a Go server or `custody index` has declared. R is a snapshot. It sees what has been saved. */
export class Index<R> {
  /** @internal */
  constructor(private readonly link: Link, readonly kind: string, readonly name: string, private readonly open: (record: WireRecord, cancel: Cancel) => Promise<R>) {}

  /** Returns the record that has this key in a unique index, or throws `not_found`. */
  async get(...key: Key[]): Promise<R> {
    const matches = [];
    for await (const match of this.find({ equal: key, limit: 2 })) matches.push(match);
    const [match, second] = matches;
    if (match && !second) return match;
    const why = match ? "several records have that key; use find" : "no record has that key";
    throw new CustodyError(match ? "invalid" : "not_found", `custody: index ${this.name} of ${this.kind}: ${why}`, { kind: this.kind });
  }

  /** Streams up to `limit` matches. `after` is the `cursor` of an earlier one. */
  async *find({ limit = Infinity, after, ...query }: Query & { limit?: number; after?: string } = {}): AsyncGenerator<R & { readonly cursor: string }> {
    for await (const { matches } of this.link.pages("Find", { query: this.#wire(query), after, limit: Math.min(limit, 100) }, query)) {
      for (const { record, cursor } of matches.slice(0, limit)) yield { ...(await this.open(record, query)), cursor };
      if ((limit -= matches.length) <= 0) return;
    }
  }

  async count(query: Query = {}): Promise<number> {
    return Number((await this.link.call("Count", { query: this.#wire(query) }, query)).count);
  }

  /** Returns a record's place among the matches, from 1. Equal keys share a rank. */
  async rank(id: string, query: Query = {}): Promise<number> {
    return Number((await this.link.call("Rank", { query: this.#wire(query), id: checkId(id) }, query)).rank);
  }

  #wire({ equal = [], from, to, descending }: Query): Request<"Find">["query"] {
    const spell = (key: Key) => encode(key instanceof Date ? key.toISOString() : key, "the key", { floats: [""] });
    const bound = (key: Key | undefined) => (key === undefined ? "" : spell(key));
    return { kind: this.kind, index: this.name, equal: equal.map(spell), from: bound(from), to: bound(to), descending };
  }
}
