import { isDeepStrictEqual } from "node:util";
import { shallowCopy } from "./drafts.js";
import { isPlain, objectsIn } from "./values.js";

/** A value that was given to `tx.create` or `tx.send`, which the game can still change. */
export class Handed<T> {
  /** A shallow copy of each object in the value, as it was when handed over. */
  readonly #copies = new Map<object, object>();

  constructor(readonly value: T) {
    for (const object of objectsIn(value)) this.#copies.set(object, shallowCopy(object));
  }

  /**
   * Returns the value with the changes made to it since. Changes to an object in `elsewhere` are left out, because they are
   * stored with its other owner: emptying a player's bag must not empty the chest that was made from it.
   */
  final(elsewhere: ReadonlySet<object>): T {
    return this.#rebuild(this.value, (object) => elsewhere.has(object)) as T;
  }

  /** Reports whether `final` differs from what was handed over. */
  changed(elsewhere: ReadonlySet<object>): boolean {
    return !isDeepStrictEqual(this.final(elsewhere), this.#rebuild(this.value, () => true));
  }

  #rebuild(value: unknown, asHanded: (object: object) => boolean): unknown {
    if (!Array.isArray(value) && !isPlain(value)) return value;
    const source = (asHanded(value) && this.#copies.get(value)) || value;
    const members = Object.fromEntries(Object.entries(source).map(([key, member]) => [key, this.#rebuild(member, asHanded)]));
    return Array.isArray(source) ? Object.assign(new Array<unknown>(source.length), members) : members;
  }
}
