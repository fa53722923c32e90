package dev.custody;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A lock that is granted in the order of asking, and that nobody blocks on. */
final class Turns {
  private record Waiter(CompletableFuture<@Nullable Void> turn, @Nullable Runnable step) {
  }

  private final Queue<Waiter> waiting = new ArrayDeque<>();
  private final Executor pool;
  private boolean taken;

  Turns(Executor pool) {
    this.pool = pool;
  }

  synchronized boolean tryEnter() {
    boolean free = !taken;
    taken = true;
    return free;
  }

  /** Asks for a turn. If there is a step, {@link #runStepsAndLeave} may run that instead, and the turn then never comes. */
  synchronized CompletableFuture<@Nullable Void> enter(@Nullable Runnable step) {
    CompletableFuture<@Nullable Void> turn = new CompletableFuture<>();
    if (tryEnter()) {
      turn.complete(null);
    } else {
      waiting.add(new Waiter(turn, step));
    }
    return turn;
  }

  /** Takes a turn that lasts until {@code end} completes. */
  CompletableFuture<@Nullable Void> enterUntil(CompletableFuture<?> end) {
    CompletableFuture<@Nullable Void> turn = enter(null);
    turn.runAfterBoth(end, this::leave);
    return turn;
  }

  /** Takes a turn that lasts as long as some work. */
  <R extends @Nullable Object> CompletableFuture<R> during(Supplier<CompletableFuture<R>> work) {
    return enter(null).thenCompose(turn -> work.get()).whenComplete((result, failure) -> leave());
  }

  /** Runs the steps that wait next on this thread. At one for each tick of the game, they would fall ever further behind. */
  void runStepsAndLeave() {
    for (int left = waiters(); left > 0; left--) {
      Runnable step = nextStep();
      if (step == null) {
        break;
      }
      step.run();
    }
    leave();
  }

  private synchronized int waiters() {
    return waiting.size();
  }

  private synchronized @Nullable Runnable nextStep() {
    return waiting.element().step == null ? null : waiting.remove().step;
  }

  synchronized void leave() {
    Waiter next = waiting.poll();
    if (next == null) {
      taken = false;
    } else {
      pool.execute(() -> next.turn.complete(null));
    }
  }
}
