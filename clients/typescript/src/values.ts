import { isInteger, parse } from "lossless-json";
import { CustodyError } from "./errors.js";

const MAX_DEPTH = 64;
const MAX_BYTES = 16 << 20;
const MAX_PARTS = 256;
const MAX_NAME = 128;

/** A value that must not be changed. */
export type Frozen<T> = T extends object ? { readonly [K in keyof T]: Frozen<T[K]> } : T;

export interface ValueOptions {
  /**
   * Names of fields, at any depth, whose integers are always read as `bigint`, also in an array.
   * Elsewhere an integer is a `bigint` only if a `number` could not hold it exactly.
   */
  bigints?: readonly string[];
}

/** The JSON text of each top-level field. */
export type Parts = ReadonlyMap<string, string>;

/** Reports whether JSON would spell n as an integer that may have been rounded. */
const rounded = (n: number) => Math.abs(n) > Number.MAX_SAFE_INTEGER && Math.abs(n) < 1e21;

function parseNumber(text: string): number | bigint {
  const n = Number(text);
  if (isInteger(text)) return Number.isSafeInteger(n) ? n : BigInt(text);
  return rounded(n) ? BigInt(n) : n;
}

function widen(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(widen);
  return typeof value === "number" && Number.isInteger(value) ? BigInt(value) : value;
}

/** Parses the JSON of the field with this name. */
export function decode(text: string, { bigints }: ValueOptions, name = ""): unknown {
  if (!bigints) return parse(text, null, parseNumber);
  const revive = (key: string, value: unknown) => (bigints.includes(key) ? widen(value) : value);
  return revive(name, parse(text, revive, parseNumber));
}

function refuse(path: string, why: string): never {
  throw new CustodyError("invalid", `custody: ${path} cannot be saved: ${why}`);
}

function fields(value: unknown, path: string): [string, unknown][] {
  const prototype: unknown = typeof value === "object" && value !== null && Object.getPrototypeOf(value);
  if (prototype !== Object.prototype && prototype !== null) refuse(path, "it is not plain JSON data, and would not come back as it is");
  return Object.entries(value as object).filter(([, field]) => field !== undefined);
}

function spell(value: unknown, path: string, depth: number): string {
  switch (typeof value) {
    case "bigint":
    case "boolean":
      return String(value);
    case "number":
      if (!Number.isFinite(value)) refuse(path, `it is ${value}`);
      return rounded(value) ? refuse(path, "it is too large for a number to hold exactly; use a bigint") : String(value);
    case "string":
      return value.isWellFormed() ? JSON.stringify(value) : refuse(path, "it holds half of a surrogate pair");
  }
  if (value === null) return "null";
  if (depth === MAX_DEPTH) refuse(path, `it nests more than ${MAX_DEPTH} deep`);
  if (Array.isArray(value)) return `[${Array.from(value, (item, i) => spell(item, `${path}[${i}]`, depth + 1)).join()}]`;
  const members = fields(value, path).map(([key, field]) => `${spell(key, path, 0)}:${spell(field, `${path}.${key}`, depth + 1)}`);
  return `{${members.join()}}`;
}

/** Returns JSON text, and refuses what JSON would lose or change. `path` names the value in the error. */
export const encode = (value: unknown, path: string) => spell(value, path, 0);

/** Encodes a record, and refuses one that the server would. */
export function encodeParts(value: unknown, path: string): Parts {
  const parts = new Map<string, string>();
  let bytes = 0;
  for (const [name, field] of fields(value, path)) {
    // A protobuf map in JavaScript is an object, which cannot have a key named __proto__.
    if (!name || name === "__proto__" || name.includes("\0") || !name.isWellFormed() || Buffer.byteLength(name) > MAX_NAME) {
      refuse(path, `${JSON.stringify(name)} cannot be the name of a top-level field`);
    }
    const text = encode(field, `${path}.${name}`);
    parts.set(name, text);
    bytes += Buffer.byteLength(text);
  }
  if (parts.size > MAX_PARTS) refuse(path, `it has ${parts.size} fields; the limit is ${MAX_PARTS}`);
  if (bytes > MAX_BYTES) refuse(path, `it is ${bytes} bytes of JSON; the limit is ${MAX_BYTES}`);
  return parts;
}

/** Returns what turns one set of parts into another, or undefined if they are the same. */
export function diff(from: Parts, to: Parts): { set: Record<string, string>; remove: string[] } | undefined {
  const set = [...to].filter(([name, text]) => from.get(name) !== text);
  const remove = [...from.keys()].filter((name) => !to.has(name));
  return set.length + remove.length > 0 ? { set: Object.fromEntries(set), remove } : undefined;
}

export function freeze<T>(value: T): Frozen<T> {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value)) {
    for (const field of Object.values(Object.freeze(value))) freeze(field);
  }
  return value as Frozen<T>;
}
