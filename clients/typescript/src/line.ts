/** A call's place in a line. */
export interface Place {
  /** Resolves when every earlier call has left. */
  readonly turn: Promise<void>;
  /** Gives up the place, before or after its turn. A second call does nothing. */
  leave(): void;
}

interface Waiter {
  start(): void;
  interrupt?: () => void;
}

/** Line lets the calls on one session take effect in the order in which they were made. */
export class Line {
  readonly #waiters = new Set<Waiter>();

  get empty(): boolean {
    return this.#waiters.size === 0;
  }

  /** Takes the last place at once. `interrupt` asks the call to leave soon. */
  join(interrupt?: () => void): Place {
    let start!: () => void;
    const turn = new Promise<void>((resolve) => (start = resolve));
    const waiter = { start, interrupt };
    if (this.#waiters.add(waiter).size === 1) start();
    const leave = () => {
      this.#waiters.delete(waiter);
      const [first] = this.#waiters;
      first?.start();
    };
    return { turn, leave };
  }

  interrupt(): void {
    for (const waiter of this.#waiters) waiter.interrupt?.();
  }
}
