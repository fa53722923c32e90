import { isInteger, parse, splitNumber } from "lossless-json";
import { CustodyError } from "./errors.js";

export const MAX_DEPTH = 64;
const MAX_BYTES = 16 << 20;
const MAX_PARTS = 256;
const MAX_NAME = 128;
const NOT_PLAIN = "it is not plain JSON data, and would not come back as it is";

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
  const revive = (key: string, value: unknown): unknown => {
    if (Array.isArray(value)) value.forEach((item, i) => (value[i] = revive(String(i), item)));
    else if (isPlain(value)) for (const inner of Object.keys(value)) value[inner] = revive(inner, value[inner]);
    return bigints.includes(key) ? widen(value) : floats.includes(key) ? narrow(value, bigints) : value;
  };
  // Node's own parser is several times faster, and exact for all but large numbers.
  const value: unknown = mayBeLarge(text) ? parse(text, null, parseNumber) : JSON.parse(text);
  return bigints.length + floats.length === 0 ? value : revive(name, value);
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
  if (!isPlain(value)) refuse(path, NOT_PLAIN);
  return Object.entries(value).filter(([, field]) => field !== undefined);
}

/** Reports whether a field's numbers may be rounded, given whether those around it may. */
function isFloat({ bigints, floats }: ValueOptions, name: string, around = false): boolean {
  return !bigints?.includes(name) && (around || floats?.includes(name) === true);
}

/** Matches text that JSON cannot hold as it is, or that may not be well formed. */
const NEEDS_CARE = /[^ !#-[\]-\ud7ff\ue000-\uffff]/;

/** Spells one value as JSON. It keeps the steps to where it is, and makes a path of them only for an error. */
class Speller {
  readonly #steps: (string | number)[] = [];

  constructor(private readonly root: string, private readonly options: ValueOptions) {}

  spell(value: unknown, float: boolean): string {
    switch (typeof value) {
      case "bigint":
      case "boolean":
        return String(value);
      case "number":
        if (!Number.isFinite(value)) refuse(this.#path(), `it is ${value}`);
        if (rounded(value) && !float) refuse(this.#path(), "it is too large for a number to hold exactly; use a bigint, or name the field in floats", Imprecise);
        return String(value);
      case "string":
        if (!NEEDS_CARE.test(value)) return `"${value}"`;
        return value.isWellFormed() ? JSON.stringify(value) : refuse(this.#path(), "it holds half of a surrogate pair");
    }
    if (value === null) return "null";
    if (this.#steps.length === MAX_DEPTH) refuse(this.#path(), `it nests more than ${MAX_DEPTH} deep`);
    if (Array.isArray(value)) return this.#array(value, float);
    return isPlain(value) ? this.#object(value, float) : refuse(this.#path(), NOT_PLAIN);
  }

  #array(array: unknown[], float: boolean): string {
    const items = [];
    for (let i = 0; i < array.length; i++) items.push(this.#inside(i, array[i], float));
    const stray = Object.keys(array)[array.length];
    return stray === undefined ? `[${items.join()}]` : refuse(`${this.#path()}[${stray}]`, "that is not an index of the array");
  }

  #object(object: Record<string, unknown>, float: boolean): string {
    let members = "";
    for (const key of Object.keys(object)) {
      const field = object[key];
      if (field !== undefined) members += `${members && ","}${this.spell(key, false)}:${this.#inside(key, field, isFloat(this.options, key, float))}`;
    }
    return `{${members}}`;
  }

  #inside(step: string | number, value: unknown, float: boolean): string {
    this.#steps.push(step);
    const text = this.spell(value, float);
    this.#steps.pop();
    return text;
  }

  #path(): string {
    return this.root + this.#steps.map((step) => (typeof step === "number" ? `[${step}]` : `.${step}`)).join("");
  }
}

/** Returns the JSON text of the field with this name, and refuses what JSON would lose or change. `path` names the value in the error. */
export function encode(value: unknown, path: string, options: ValueOptions = {}, name = ""): string {
  return new Speller(path, options).spell(value, isFloat(options, name));
}

/** Reports whether a value is plain data that equals a decoded one, in the order of its keys too, so that both have the same text. */
function spelledAs(value: unknown, decoded: unknown): boolean {
  if (typeof decoded !== "object" || decoded === null) return value === decoded;
  if (Array.isArray(decoded)) {
    if (!Array.isArray(value) || value.length !== decoded.length || Object.keys(value).length !== decoded.length) return false;
    for (let i = 0; i < decoded.length; i++) if (!spelledAs(value[i], decoded[i])) return false;
    return true;
  }
  if (Array.isArray(value) || !isPlain(value)) return false;
  const [keys, known] = [Object.keys(value), Object.keys(decoded)];
  return keys.length === known.length && keys.every((key, i) => key === known[i] && spelledAs(value[key], (decoded as typeof value)[key]));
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

/** A record's parts, and the value that they decode to. */
export interface Encoded {
  parts: Parts;
  value: unknown;
}

/** Encodes a record, and refuses one that the server would. A field that is as in `before` keeps its text from there. */
export function encodeParts(value: unknown, path: string, options: ValueOptions, before?: Encoded): Parts {
  const part = (name: string, field: unknown) => {
    const text = before?.parts.get(name);
    return text !== undefined && spelledAs(field, (before!.value as Record<string, unknown>)[name]) ? text : encodePart(name, field, path, options);
  };
  return checkSize(new Map(fields(value, path).map(([name, field]) => [name, part(name, field)])), path);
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
