import { isPlain, objectsIn } from "./values.js";

export function shallowCopy(object: object): object {
  return Array.isArray(object) ? object.slice() : { ...object };
}

/** Copies a decoded value, several times faster than `structuredClone`. */
export function deepCopy(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(deepCopy);
  const copy: Record<string, unknown> = { ...value };
  for (const key of Object.keys(copy)) if (typeof copy[key] === "object") copy[key] = deepCopy(copy[key]);
  return copy;
}

/**
 * Freezes a draft that has been encoded, so that a change which comes too late throws. `lent` has the objects that the client
 * made. Any other belongs to the game and stays as it is, while the draft gets a frozen copy of it.
 */
export function seal(draft: unknown, lent: ReadonlySet<object>): unknown {
  if (!Array.isArray(draft) && !isPlain(draft)) return draft;
  const sealed = lent.has(draft) ? draft : shallowCopy(draft);
  for (const key of Object.keys(sealed)) {
    const member = (sealed as Record<string, unknown>)[key];
    const frozen = typeof member === "object" ? seal(member, lent) : member;
    if (frozen !== member) Reflect.set(sealed, key, frozen);
  }
  return Object.freeze(sealed);
}

/** The members that some objects had at one moment. */
export class Checkpoint {
  readonly #copies = new Map<object, object>();

  /** Remembers every object in `value`, and the lists without looking into their items. */
  add(value: unknown, lists: readonly object[] = []): void {
    for (const object of [...objectsIn(value), ...lists]) this.#copies.set(object, shallowCopy(object));
  }

  get changed(): boolean {
    return [...this.#copies].some(([object, copy]) => differs(object, copy));
  }

  /** Undoes the changes in place, so that the game's references stay good. It throws if the game has frozen a changed object. */
  restore(): void {
    for (const [object, copy] of this.#copies) {
      if (!differs(object, copy)) continue;
      for (const key of Object.keys(object)) delete (object as Record<string, unknown>)[key];
      Object.defineProperties(object, Object.getOwnPropertyDescriptors(copy));
    }
  }
}

function differs(object: object, copy: object): boolean {
  const [now, then] = [Reflect.ownKeys(object), Reflect.ownKeys(copy)];
  return now.length !== then.length || then.some((key, i) => key !== now[i] || !Object.is(Reflect.get(object, key), Reflect.get(copy, key)));
}
