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
   * Elsewhere an integer is a `bigint` only if a `number` would change its digits. Name every 64-bit integer here.
   */
  bigints?: readonly string[];
}

/** The JSON text of each top-level field. */
export type Parts = ReadonlyMap<string, string>;

/** Where counting with a number gets stuck: adding 1 to it changes nothing. */
const STUCK = 2 ** 53;

/** Go and JavaScript spell a float below 1e21 without an exponent, so large digits alone do not make a bigint. */
function parseNumber(text: string): number | bigint {
  const n = Number(text);
  if (Math.abs(n) === STUCK) return isInteger(text) ? BigInt(text) : BigInt(n);
  return !isInteger(text) || Number.isSafeInteger(n) || String(n) === text ? n : BigInt(text);
}

function widen(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(widen);
  if (typeof value !== "number" || !Number.isInteger(value)) return value;
  return BigInt(isInteger(String(value)) ? String(value) : value); // the stored digits, not those of the nearest float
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

export function isPlain(value: unknown): value is Record<string, unknown> {
  const prototype: unknown = typeof value === "object" && value !== null && Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

/** Adds every object and array in a value to `found`. */
export function objectsIn(value: unknown, found = new Set<object>()): Set<object> {
  for (const pending = [value]; pending.length > 0; ) {
    const next = pending.pop();
    if (typeof next !== "object" || next === null || found.has(next)) continue;
    found.add(next);
    for (const member of Object.values(next)) if (typeof member === "object") pending.push(member);
  }
  return found;
}

function fields(value: unknown, path: string): [string, unknown][] {
  if (!isPlain(value)) refuse(path, "it is not plain JSON data, and would not come back as it is");
  return Object.entries(value).filter(([, field]) => field !== undefined);
}

/** `name` is that of the nearest field. */
function spell(value: unknown, path: string, depth: number, options: ValueOptions, name: string): string {
  switch (typeof value) {
    case "bigint":
    case "boolean":
      return String(value);
    case "number":
      if (!Number.isFinite(value)) refuse(path, `it is ${value}`);
      if (Math.abs(value) === STUCK || (Math.abs(value) > STUCK && options.bigints?.includes(name))) {
        refuse(path, "it is too large for a number to count exactly; use a bigint");
      }
      return String(value);
    case "string":
      return value.isWellFormed() ? JSON.stringify(value) : refuse(path, "it holds half of a surrogate pair");
  }
  if (value === null) return "null";
  if (depth === MAX_DEPTH) refuse(path, `it nests more than ${MAX_DEPTH} deep`);
  if (Array.isArray(value)) {
    const items = Array.from(value, (item, i) => spell(item, `${path}[${i}]`, depth + 1, options, name));
    const stray = Object.keys(value)[value.length];
    return stray === undefined ? `[${items.join()}]` : refuse(`${path}[${stray}]`, "that is not an index of the array");
  }
  const members = fields(value, path).map(([key, field]) => `${encode(key, path)}:${spell(field, `${path}.${key}`, depth + 1, options, key)}`);
  return `{${members.join()}}`;
}

/** Returns the JSON text of the field with this name, and refuses what JSON would lose or change. `path` names the value in the error. */
export function encode(value: unknown, path: string, options: ValueOptions = {}, name = ""): string {
  return spell(value, path, 0, options, name);
}

/** Encodes a record, and refuses one that the server would. */
export function encodeParts(value: unknown, path: string, options: ValueOptions): Parts {
  const parts = new Map<string, string>();
  let bytes = 0;
  for (const [name, field] of fields(value, path)) {
    // A protobuf map in JavaScript is an object, which cannot have a key named __proto__.
    if (!name || name === "__proto__" || name.includes("\0") || !name.isWellFormed() || Buffer.byteLength(name) > MAX_NAME) {
      refuse(path, `${JSON.stringify(name)} cannot be the name of a top-level field`);
    }
    const text = encode(field, `${path}.${name}`, options, name);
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
