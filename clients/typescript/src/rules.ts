import { isPlain } from "./values.js";
import type { Rules } from "./wire.js";

type Shape = Rules["shapes"][number];

/** Where a value does not fit, and what it must be there. */
interface Misfit {
  path: string;
  expected: string;
}

const fold = (name: string) => name.replace(/[_-]/g, "").toLowerCase();
const inside = (step: string, misfit: Misfit | undefined) => misfit && { ...misfit, path: step + misfit.path };

/** Says why a top-level field may not get this value, or lose its value if that is undefined. docs/protocol.md has the rules. */
export function misfitOf(rules: Rules, name: string, value: unknown): string | undefined {
  if (value === undefined) return rules.required.includes(name) ? `${JSON.stringify(name)} must be present` : undefined;
  const misfit = check(rules.shapes, new Map(), rules.root, { [name]: value });
  return misfit && `${JSON.stringify(misfit.path.slice(1))} must be ${misfit.expected}`;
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
    for (let i = 0; i < value.length && !misfit; i++) if ((misfit = against(shape.positions[i] ?? shape.items, value[i]))) misfit = inside(`[${i}]`, misfit);
  } else if (isPlain(value)) {
    for (const name of shape.required) if (!Object.hasOwn(value, name)) misfit ??= { path: `.${name}`, expected: "present" };
    for (const name in value) {
      if (misfit) break;
      const field = Object.hasOwn(shape.fields, name) ? shape.fields[name] : undefined;
      const spelling = field === undefined && shape.exactNames && Object.keys(shape.fields).find((other) => fold(other) === fold(name));
      const badName = spelling ? `spelled ${JSON.stringify(spelling)}` : against(shape.names, name)?.expected.replace(/^/, "named by ");
      misfit = badName ? { path: "", expected: badName } : against(field ?? shape.others, value[name]);
      if (misfit) misfit = inside(`.${name}`, misfit);
    }
  }
  return misfit;
}

function fitsItself({ sorts, least, most, length, choices, states }: Shape, value: unknown): boolean {
  const is = (sort: string) => sorts.length === 0 || sorts.includes(sort);
  if (typeof value === "number" || typeof value === "bigint") {
    const whole = sorts.includes("integer");
    const [n, parse] = whole ? [value, BigInt] : [Number(value), Number];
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
  if (!key || typeof value === "object") return true;
  const text = key.fold ? String(value as string).normalize("NFKD").toLowerCase() : String(value as string);
  keys.set(shape, (keys.get(shape) ?? 0) + 1);
  return keys.get(shape)! <= key.values && Buffer.byteLength(text.replaceAll("\0", "00").replaceAll("\x01", "11")) <= key.bytes;
}
