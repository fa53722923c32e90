import { isInteger, parse, splitNumber } from "lossless-json";
import { CustodyError } from "./errors.js";

export const MAX_DEPTH = 64;
const MAX_BYTES = 16 << 20;
const MAX_PARTS = 256;
const MAX_NAME = 128;

/** A value that must not be changed. */
export type Frozen<T> = T extends object ? { readonly [K in keyof T]: Frozen<T[K]> } : T;

export interface ValueOptions {
  /**
   * Names of fields, at any depth, whose integers are always read as `bigint`, also in an array.
   * Elsewhere an integer is a `bigint` only if a `number` could not count it exactly, which is from 2^53 on.
   */
  bigints?: readonly string[];
  /**
   * Names of fields, at any depth, in which every number may be rounded, as a Go `float64` is. They are read as `number`
   * whatever their size, except in a field inside that `bigints` names. Elsewhere a `number` from 2^53 to 1e21 is refused.
   */
  floats?: readonly string[];
}

/** The JSON text of each top-level field. */
export type Parts = ReadonlyMap<string, string>;

/** Reports whether JSON would spell n as an integer that may have been rounded. */
export const rounded = (n: number) => Math.abs(n) > Number.MAX_SAFE_INTEGER && Math.abs(n) < 1e21;

/** Reports whether JSON text may have a number of 2^53 or more. */
export const mayBeLarge = (text: string) => /(?:^|[[,:\s])-?(?:\d{16}|[\d.]+[eE])/.test(text);

/** The refusal of a number that may have been rounded. */
export class Imprecise extends CustodyError {}

/** Returns the whole part of a number by its digits, and not by those of the nearest float. */
export function exact(text: string): bigint {
  const { sign, digits, exponent } = splitNumber(text);
  return BigInt(sign + digits.padEnd(exponent + 1, "0").slice(0, exponent + 1));
}

function parseNumber(text: string): number | bigint {
  const n = Number(text);
  if (isInteger(text)) return Number.isSafeInteger(n) ? n : BigInt(text);
  return rounded(n) ? exact(text) : n;
}

function widen(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(widen);
  if (typeof value !== "number" || !Number.isInteger(value)) return value;
  return Number.isSafeInteger(value) ? BigInt(value) : exact(String(value));
}

function narrow(value: unknown, bigints: readonly string[]): unknown {
  if (Array.isArray(value)) return value.map((item) => narrow(item, bigints));
  if (!isPlain(value)) return typeof value === "bigint" ? Number(value) : value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, bigints.includes(key) ? field : narrow(field, bigints)]));
}

/** Parses the JSON of the field with this name. */
export function decode(text: string, { bigints = [], floats = [] }: ValueOptions, name = ""): unknown {
  if (bigints.length + floats.length === 0) return parse(text, null, parseNumber);
  const revive = (key: string, value: unknown) => (bigints.includes(key) ? widen(value) : floats.includes(key) ? narrow(value, bigints) : value);
  return revive(name, parse(text, revive, parseNumber));
}

function refuse(path: string, why: string, Refusal = CustodyError): never {
  throw new Refusal("invalid", `custody: ${path} cannot be saved: ${why}`);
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

/** Reports whether a field's numbers may be rounded, given whether those around it may. */
function isFloat({ bigints, floats }: ValueOptions, name: string, around = false): boolean {
  return !bigints?.includes(name) && (around || floats?.includes(name) === true);
}

function spell(value: unknown, path: string, depth: number, options: ValueOptions, float: boolean): string {
  switch (typeof value) {
    case "bigint":
    case "boolean":
      return String(value);
    case "number":
      if (!Number.isFinite(value)) refuse(path, `it is ${value}`);
      if (rounded(value) && !float) refuse(path, "it is too large for a number to hold exactly; use a bigint, or name the field in floats", Imprecise);
      return String(value);
    case "string":
      return value.isWellFormed() ? JSON.stringify(value) : refuse(path, "it holds half of a surrogate pair");
  }
  if (value === null) return "null";
  if (depth === MAX_DEPTH) refuse(path, `it nests more than ${MAX_DEPTH} deep`);
  if (Array.isArray(value)) {
    const items = Array.from(value, (item, i) => spell(item, `${path}[${i}]`, depth + 1, options, float));
    const stray = Object.keys(value)[value.length];
    return stray === undefined ? `[${items.join()}]` : refuse(`${path}[${stray}]`, "that is not an index of the array");
  }
  const members = fields(value, path).map(([key, field]) => `${encode(key, path)}:${spell(field, `${path}.${key}`, depth + 1, options, isFloat(options, key, float))}`);
  return `{${members.join()}}`;
}

/** Returns the JSON text of the field with this name, and refuses what JSON would lose or change. `path` names the value in the error. */
export function encode(value: unknown, path: string, options: ValueOptions = {}, name = ""): string {
  return spell(value, path, 0, options, isFloat(options, name));
}

/** Encodes one top-level field of the record that `path` names. */
export function encodePart(name: string, field: unknown, path: string, options: ValueOptions): string {
  if (!name || name === "__proto__" || name.includes("\0") || !name.isWellFormed() || Buffer.byteLength(name) > MAX_NAME) {
    refuse(path, `${JSON.stringify(name)} cannot be the name of a top-level field`);
  }
  return encode(field, `${path}.${name}`, options, name);
}

/** Returns the parts, unless the server would refuse a record of their size and `extra` bytes more. */
export function checkSize(parts: Parts, path: string, extra = 0): Parts {
  const sum = (size: (text: string) => number) => [...parts.values()].reduce((total, text) => total + size(text), extra);
  if (parts.size > MAX_PARTS) refuse(path, `it has ${parts.size} fields; the limit is ${MAX_PARTS}`);
  // A UTF-16 unit takes at most three bytes, so only a large record needs counting.
  const bytes = 3 * sum((text) => text.length) > MAX_BYTES ? sum((text) => Buffer.byteLength(text)) : 0;
  return bytes > MAX_BYTES ? refuse(path, `it is ${bytes} bytes of JSON; the limit is ${MAX_BYTES}`) : parts;
}

/** Encodes a record, and refuses one that the server would. */
export function encodeParts(value: unknown, path: string, options: ValueOptions): Parts {
  return checkSize(new Map(fields(value, path).map(([name, field]) => [name, encodePart(name, field, path, options)])), path);
}

/** The server would refuse the whole call for half a surrogate pair, and not just its transaction. */
export function checkId(id: string): string {
  if (typeof id !== "string" || !id.isWellFormed()) throw new CustodyError("invalid", "custody: an ID, a key or a name must be a well-formed string");
  return id;
}

export interface Changes {
  set: Record<string, string>;
  remove: string[];
}

/** Returns what turns one set of parts into another, or undefined if they are the same. */
export function diff(from: Parts, to: Parts): Changes | undefined {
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
