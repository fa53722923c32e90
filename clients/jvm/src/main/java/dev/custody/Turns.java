package dev.custody;

import java.util.ArrayDeque;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A lock that is granted in the order of asking, and that nobody blocks on. */
final class Turns {
  private final Queue<CompletableFuture<@Nullable Void>> waiting = new ArrayDeque<>();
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

  synchronized CompletableFuture<@Nullable Void> enter() {
    CompletableFuture<@Nullable Void> turn = new CompletableFuture<>();
    if (tryEnter()) {
      turn.complete(null);
    } else {
      waiting.add(turn);
    }
    return turn;
  }

  /** Takes a turn that lasts until {@code end} completes. */
  CompletableFuture<@Nullable Void> enterUntil(CompletableFuture<?> end) {
    CompletableFuture<@Nullable Void> turn = enter();
    turn.runAfterBoth(end, this::leave);
    return turn;
  }

  /** Takes a turn that lasts as long as some work. */
  <R extends @Nullable Object> CompletableFuture<R> during(Supplier<CompletableFuture<R>> work) {
    return enter().thenCompose(turn -> work.get()).whenComplete((result, failure) -> leave());
  }

  synchronized void leave() {
    CompletableFuture<@Nullable Void> next = waiting.poll();
    if (next == null) {
      taken = false;
    } else {
      pool.execute(() -> next.complete(null));
    }
  }
}
