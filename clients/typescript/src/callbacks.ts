import { inspect, isDeepStrictEqual } from "node:util";
import { CustodyError } from "./errors.js";
import { enter } from "./scope.js";
import { isPlain, objectsIn } from "./values.js";

/** Describes whatever a game's function threw. */
export function describe(thrown: unknown): string {
  return thrown instanceof Error ? String(thrown) : inspect(thrown);
}

/** Returns the result of a function that must have finished when it returns. */
export function synchronous(result: unknown, what: string): unknown {
  if (typeof (result as Partial<PromiseLike<unknown>> | null | undefined)?.then !== "function") return result;
  Promise.resolve(result).catch(() => {});
  throw new CustodyError("invalid", `custody: ${what} must not be async`);
}

/**
 * Runs a function that must change `value` in place, and refuses a new object that it returns instead.
 * An arrow function often returns something by accident, so parts of the value pass, as does whatever `harmless` accepts.
 * Returns the objects that were in `value` before.
 */
export function changeInPlace<T>(value: T, change: (value: T) => unknown, what: string, harmless?: (result: Record<string, unknown>) => boolean): Set<object> {
  const before = objectsIn(value);
  const result = synchronous(change(value), what);
  if (!isPlain(result) || before.has(result) || objectsIn(value).has(result) || isDeepStrictEqual(result, value) || harmless?.(result)) return before;
  throw new CustodyError("invalid", `custody: ${what} returned a new value; it must change its argument in place`);
}

/** Reports whether an update's result is some helper's report, such as `{ healed: 5 }`, and not meant as the record. */
export function isReport(result: Record<string, unknown>, draft: object, original: unknown): boolean {
  const fields = Object.entries(draft);
  const shared = fields.filter(([name]) => Object.hasOwn(result, name));
  if (shared.length === fields.length || shared.some(([name, field]) => !isDeepStrictEqual(result[name], field))) return false;
  const onlyOmits = shared.length > 0 && shared.length === Object.keys(result).length;
  return !onlyOmits || !isDeepStrictEqual(draft, original);
}

/** Wraps `onError`, whose own failures have nowhere else to go. */
export function reporter(onError: (error: unknown) => unknown): (error: unknown) => void {
  return (error) => {
    new Promise((resolve) => resolve(enter(undefined, () => onError(error)))).catch((failure: unknown) => {
      console.warn("custody: onError failed with", failure, "when it was told of", error);
    });
  };
}
