import { AsyncLocalStorage, createHook } from "node:async_hooks";
import { CustodyError } from "./errors.js";

/** One run of a transaction's function, as seen by the calls that are made from inside it. */
export interface Scope {
  /** The scope of the outermost function. */
  readonly run: Scope;
  readonly committed: boolean;
  /** Whether it is, or lies in, a nested transaction that has failed. */
  readonly undone: boolean;
  /** Fails the run, or reports the error if the run is over. */
  fail(error: unknown): void;
  /** Runs a nested transaction of `client` as a part of this one. */
  nest<R>(client: object, sessions: readonly unknown[], fn: (tx: never) => R | Promise<R>): Promise<R>;
}

const scopes = new AsyncLocalStorage<Scope | undefined>();

/** Calls `fn` inside a run, or outside all of them. */
export function enter<R>(scope: Scope | undefined, fn: () => R): R {
  return scopes.run(scope, fn);
}

/** Returns the scope that the caller descends from. */
export function innermostScope(): Scope | undefined {
  return scopes.getStore();
}

/** Is called before a callback, and may return what to call after it. */
type Watcher = (scope: Scope) => (() => void) | undefined;

const watchers = new Map<Scope | undefined, Watcher>();
const afters = new Map<number, () => void>();
const hook = createHook({
  before(id) {
    const scope = scopes.getStore();
    const after = scope && watchers.get(scope.run)?.(scope);
    if (after) afters.set(id, after);
  },
  after(id) {
    afters.get(id)?.();
    afters.delete(id);
  },
});

/** Shows `watcher` each callback that descends from a run, until the result is called. */
export function watchCallbacks(run: Scope, watcher: Watcher): () => void {
  if (watchers.set(run, watcher).size === 1) hook.enable();
  return () => {
    if (!watchers.delete(run) || watchers.size > 0) return;
    hook.disable();
    afters.clear();
  };
}

/** Returns the run that the caller descends from, unless it has committed. */
export function currentScope(): Scope | undefined {
  const scope = scopes.getStore();
  return scope?.committed ? undefined : scope;
}

export function escapeError(call: string): CustodyError {
  return new CustodyError("invalid", `custody: ${call} cannot be called from a transaction's function, which could not undo it; use the methods of tx`);
}

/** Makes a call with an effect of its own. Inside a transaction it fails, and so does the transaction, since nobody may be awaiting it. */
export function outsideTx<R>(name: string, call: () => Promise<R>): Promise<R> {
  const scope = currentScope();
  if (!scope) return call();
  const error = escapeError(name);
  scope.fail(error);
  return handled(Promise.reject(error));
}

/** Keeps a rejection that is reported in another way from ending the process. */
export function handled<R>(promise: Promise<R>): Promise<R> {
  promise.catch(() => {});
  return promise;
}
