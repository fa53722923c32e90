import { MAX_DEPTH, isPlain } from "./values.js";
import type { Rules } from "./wire.js";

type Shape = Rules["shapes"][number];

/** Where a value does not fit, and what it must be there. */
interface Misfit {
  path: string;
  expected: string;
}

const fold = (name: string) => name.replace(/[_-]/g, "").toLowerCase();
const inside = (step: string | number, misfit: Misfit | undefined) => misfit && { ...misfit, path: (typeof step === "number" ? `[${step}]` : `.${step}`) + misfit.path };

/** Says why a top-level field may not get this value, or lose its value if that is undefined. docs/protocol.md has the rules. */
export function misfitOf(rules: Rules, name: string, value: unknown): string | undefined {
  if (value === undefined) return rules.required.includes(name) ? `${JSON.stringify(name)} must be present` : undefined;
  const misfit = check(rules.shapes, new Map(), rules.root, { [name]: value });
  return misfit && `${JSON.stringify(misfit.path.slice(1))} must be ${misfit.expected}`;
}

/** Returns a copy of a record in which `change` has replaced each number that the declared types read as a float, outside the fields `exempt`. */
export function mapFloats({ shapes, root }: Rules, record: unknown, exempt: readonly string[], change: (n: number | bigint) => unknown): unknown {
  let tooDeep = false; // as a value with a cycle is
  const applying = (n: number, value: unknown): Shape[] => {
    const shape = shapes[n]!;
    return n === 0 || check(shapes, new Map(), shape.when, value) ? [] : [shape, ...shape.all.flatMap((other) => applying(other, value))];
  };
  const map = (numbers: number[], value: unknown, depth: number): unknown => {
    tooDeep ||= depth > MAX_DEPTH + 1;
    const here = tooDeep ? [] : numbers.flatMap((n) => applying(n, value));
    if (typeof value === "number" || typeof value === "bigint") {
      return here.some(({ rounded }) => rounded) && !here.some(({ sorts }) => sorts.includes("integer")) ? change(value) : value;
    }
    if (here.length === 0) return value;
    if (Array.isArray(value)) return Object.assign([], value, value.map((item, i) => map(here.map((shape) => shape.positions[i] ?? shape.items), item, depth + 1)));
    if (!isPlain(value)) return value;
    const inner = (name: string) => (exempt.includes(name) ? [] : here.map(({ fields, others }) => (Object.hasOwn(fields, name) ? fields[name]! : others)));
    return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, map(inner(name), member, depth + 1)]));
  };
  return map([root], record, 0);
}

function check(shapes: Shape[], keys: Map<Shape, number>, n: number, value: unknown): Misfit | undefined {
  if (n === 0) return;
  const shape = shapes[n]!;
  const against = (other: number, inner = value) => check(shapes, keys, other, inner);
  if (against(shape.when)) return;
  let misfit: Misfit | undefined;
  const fits = fitsItself(shape, value) && fitsKey(shape, value, keys) && (shape.any.length === 0 || shape.any.some((choice) => !against(choice)));
  if (!fits) return { path: "", expected: shape.expected };
  for (const other of shape.all) misfit ??= against(other);
  if (Array.isArray(value)) {
    for (let i = 0; i < value.length && !misfit; i++) misfit = inside(i, against(shape.positions[i] ?? shape.items, value[i]));
  } else if (isPlain(value)) {
    for (const name of shape.required) if (!Object.hasOwn(value, name)) misfit ??= { path: `.${name}`, expected: "present" };
    for (const name in value) {
      if (misfit) break;
      const field = Object.hasOwn(shape.fields, name) ? shape.fields[name] : undefined;
      const spelling = field === undefined && shape.exactNames && Object.keys(shape.fields).find((other) => fold(other) === fold(name));
      const badName = spelling ? `spelled ${JSON.stringify(spelling)}` : against(shape.names, name)?.expected.replace(/^/, "named by ");
      misfit = inside(name, badName ? { path: "", expected: badName } : against(field ?? shape.others, value[name]));
    }
  }
  return misfit;
}

function fitsItself({ sorts, least, most, length, choices, states }: Shape, value: unknown): boolean {
  const is = (sort: string) => sorts.length === 0 || sorts.includes(sort);
  if (typeof value === "number" || typeof value === "bigint") {
    const whole = sorts.includes("integer");
    // Rounding a bound cannot change how a safe integer compares with it, and parsing a bigint is slow.
    const [n, parse] = whole && !Number.isSafeInteger(value) ? [value, BigInt] : [Number(value), Number];
    return (whole ? typeof value === "bigint" || Number.isInteger(value) : is("number")) && (!least || n >= parse(least)) && (!most || n <= parse(most));
  }
  if (value === null || typeof value === "boolean") return is(String(value));
  if (length.length > 0) {
    const count = (typeof value === "string" ? [...value] : Object.keys(value!)).length;
    if (count < length[0]! || count > length[1]!) return false;
  }
  if (typeof value !== "string") return is(Array.isArray(value) ? "array" : "object");
  return is("string") && (choices.length === 0 || choices.includes(value)) && (states.length === 0 || accepts(states, value));
}

function accepts(states: Shape["states"], text: string): boolean {
  let state = states[0]!;
  for (const character of text) {
    const [{ moves }, point] = [state, character.codePointAt(0)!];
    let i = 0;
    while (i < moves.length && (point < moves[i]! || point > moves[i + 1]!)) i += 3;
    if (i === moves.length) return false;
    state = states[moves[i + 2]!]!;
  }
  return state.accepts;
}

function fitsKey(shape: Shape, value: unknown, keys: Map<Shape, number>): boolean {
  const { key } = shape;
  if (!key || (typeof value !== "string" && typeof value !== "number" && typeof value !== "bigint" && typeof value !== "boolean")) return true;
  const text = key.fold ? String(value).normalize("NFKD").toLowerCase() : String(value);
  keys.set(shape, (keys.get(shape) ?? 0) + 1);
  return keys.get(shape)! <= key.values && Buffer.byteLength(text.replaceAll("\0", "00").replaceAll("\x01", "11")) <= key.bytes;
}
