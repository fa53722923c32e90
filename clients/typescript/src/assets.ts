import { synchronous } from "./callbacks.js";
import { CustodyError } from "./errors.js";
import { type Frozen, checkId } from "./values.js";

export interface AssetOptions<T> {
  /** Lists what a value holds, such as `add("gold", p.gold)`. Every transaction must then balance, or it is `unbalanced`. */
  assets?(this: void, value: Frozen<T>, add: (asset: string, amount: number | bigint) => void): unknown;
}

/** How much of each asset a value holds. */
export type Tally = ReadonlyMap<string, bigint>;

export function amountOf(asset: string, amount: number | bigint): bigint {
  if (typeof amount === "bigint" || Number.isSafeInteger(amount)) return BigInt(amount);
  throw new CustodyError("invalid", `custody: the amount of ${JSON.stringify(asset)} is ${amount}; it must be a whole number`);
}

export function tally<T>({ assets }: AssetOptions<T>, value: T | Frozen<T>): Tally {
  const amounts = new Map<string, bigint>();
  const add = (asset: string, amount: number | bigint) => void amounts.set(asset, (amounts.get(asset) ?? 0n) + amountOf(asset, amount));
  synchronous(assets?.(value as Frozen<T>, add), "assets");
  return amounts;
}

/** Returns the wire form of a tally, without the assets of which `other` has as much. */
export function listed(amounts: Tally, other: Tally = new Map()): Record<string, string> {
  const differing = [...amounts].filter(([asset, amount]) => amount !== (other.get(asset) ?? 0n));
  return Object.fromEntries(differing.map(([asset, amount]) => [checkAmount(asset, amount), String(amount)]));
}

/** Returns the asset. The server would refuse the whole call for an amount that it cannot parse, and not just its transaction. */
export function checkAmount(asset: string, amount: bigint): string {
  if (BigInt.asIntN(64, amount) !== amount) throw new CustodyError("invalid", `custody: ${amount} of ${JSON.stringify(asset)} does not fit in 64 bits`);
  return checkId(asset);
}

/** Returns the fields of a write that tell the guard what changed. */
export function moved(before: Tally, after: Tally = new Map()): { assetsBefore: Record<string, string>; assetsAfter: Record<string, string> } {
  return { assetsBefore: listed(before, after), assetsAfter: listed(after, before) };
}
