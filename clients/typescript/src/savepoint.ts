import type { Checkpoint } from "./drafts.js";
import { type Scope, enter, innermostScope } from "./scope.js";
import type { Tx } from "./tx.js";

/** One nested transaction, as seen by the calls that are made from inside it. */
class Savepoint implements Scope {
  failure: { error: unknown } | undefined;
  /** Whether work from outside has changed something while it was open. */
  tangled = false;

  constructor(readonly run: Scope, readonly parent: Scope) {}

  get committed(): boolean {
    return this.run.committed && !this.undone;
  }

  get undone(): boolean {
    return this.failure !== undefined || this.parent.undone;
  }

  fail(error: unknown): void {
    this.run.fail(error);
  }

  nest<R>(client: object, sessions: readonly unknown[], fn: (tx: never) => R | Promise<R>): Promise<R> {
    return this.run.nest(client, sessions, fn);
  }
}

/** Returns the savepoints that a scope lies in, its own first. */
function around(scope: Scope | undefined): Savepoint[] {
  return scope instanceof Savepoint ? [scope, ...around(scope.parent)] : [];
}

/** A promise that knows whether anybody has asked for its outcome. */
class Watched<R> extends Promise<R> {
  seen = false;

  override then<A = R, B = never>(fulfilled?: ((value: R) => A | PromiseLike<A>) | null, rejected?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<A | B> {
    this.seen = true;
    return super.then(fulfilled, rejected);
  }
}

/**
 * The nested transactions of one run. One that fails is undone by restoring the drafts, which is right only if no other
 * work has changed them meanwhile, and none of its own does afterwards. Otherwise the whole run fails.
 */
export class Savepoints {
  readonly #unfinished = new Set<Savepoint>();
  readonly #open = new Set<Savepoint>();
  readonly #failures: { error: unknown; outcome: Watched<unknown>; parent: Scope }[] = [];

  constructor(private readonly run: Scope, private readonly tx: Tx) {}

  /** Whether one has yet to end. */
  get working(): boolean {
    return [...this.#unfinished].some(({ undone }) => !undone);
  }

  /** A failure that the game has not been told of. */
  get unseen(): { error: unknown } | undefined {
    return this.#failures.find(({ outcome, parent }) => !outcome.seen && !parent.undone);
  }

  /** Runs `fn` as a nested transaction of the caller's scope. `late` is told of a failure, for when the run is over. */
  start<R>(fn: () => R | Promise<R>, late: (error: unknown) => void): Promise<R> {
    const savepoint = new Savepoint(this.run, innermostScope()!);
    const outcome: Watched<R> = new Watched((resolve, reject) => {
      enter(savepoint, () => this.#attempt(savepoint, fn)).then(resolve, (error: Error) => {
        this.#failures.push({ error, outcome, parent: savepoint.parent });
        late(error);
        reject(error);
      });
    });
    void Promise.prototype.then.call(outcome, undefined, () => {});
    return outcome;
  }

  async #attempt<R>(savepoint: Savepoint, fn: () => R | Promise<R>): Promise<R> {
    this.#unfinished.add(savepoint);
    await Promise.resolve(); // what the caller changes before it awaits is not the savepoint's
    const checkpoint = this.tx.checkpoint();
    this.#open.add(savepoint);
    try {
      return await fn();
    } catch (error) {
      if (!savepoint.undone) this.#undo(savepoint, checkpoint, error);
      throw error;
    } finally {
      this.tx.forget(checkpoint);
      this.#open.delete(savepoint);
      this.#unfinished.delete(savepoint);
    }
  }

  #undo(savepoint: Savepoint, checkpoint: Checkpoint, error: unknown): void {
    savepoint.failure = { error };
    if (this.tx.finished) return;
    if (savepoint.tangled) return this.run.fail(error);
    try {
      checkpoint.restore();
    } catch {
      this.run.fail(error);
    }
  }

  /** Is called before each callback that descends from the run. Returns what to call after it, if it must not change anything. */
  watch(scope: Scope): (() => void) | undefined {
    const own = around(scope);
    const failure = own.find(({ failure }) => failure)?.failure;
    const others = [...this.#open].filter((savepoint) => !savepoint.tangled && !own.includes(savepoint));
    if (!failure && others.length === 0) return undefined;
    const checkpoint = this.tx.checkpoint();
    return () => {
      this.tx.forget(checkpoint);
      if (!checkpoint.changed) return;
      if (failure) this.run.fail(failure.error);
      for (const savepoint of others) savepoint.tangled = true;
    };
  }
}
