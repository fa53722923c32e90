package dev.custody;

import java.time.Duration;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The future that the game gets. Until its work has {@linkplain #begin begun} to take effect, it can be aborted,
 * which guarantees that it never will. From then on, only its outcome or {@link Code#OUTCOME_UNKNOWN} ends it.
 */
final class Call<R extends @Nullable Object> extends CompletableFuture<R> {
  private enum Phase { OPEN, BEGUN, OVER }

  /** Completes first, and on one of the client's threads. */
  final CompletableFuture<R> result = new CompletableFuture<>();
  /** Completes if the call ends without having begun. */
  final CompletableFuture<@Nullable Void> aborted = new CompletableFuture<>();
  private final AtomicReference<Phase> phase = new AtomicReference<>(Phase.OPEN);

  /** Starts a call that fails with what {@code late} gives, unless it has begun within the limit. */
  Call(Threads threads, Duration limit, Supplier<CustodyException> late) {
    this(threads);
    Future<?> timer = threads.after(limit, () -> {
      Phase was = phase.getAndSet(Phase.OVER);
      if (was == Phase.OPEN) {
        drop(late.get());
      } else if (was == Phase.BEGUN) {
        result.completeExceptionally(new CustodyException(Code.OUTCOME_UNKNOWN, "no outcome within " + limit.toMillis() + " ms"));
      }
    });
    result.whenComplete((value, failure) -> timer.cancel(false));
  }

  /** Starts a call that has no limit of time. */
  Call(Threads threads) {
    result.whenComplete((value, failure) -> threads.callBack(() -> {
      if (failure == null) {
        super.complete(value);
      } else {
        super.completeExceptionally(failure);
      }
    }));
  }

  /** Returns a call that ends with some work, and cannot be canceled. */
  static <R extends @Nullable Object> Call<R> begun(Threads threads, CompletableFuture<R> work) {
    Call<R> call = new Call<>(threads);
    call.begin();
    return call.follow(work);
  }

  boolean begin() {
    return phase.compareAndSet(Phase.OPEN, Phase.BEGUN);
  }

  /** Takes {@link #begin} back after an attempt that had no effect, and says whether another may follow. */
  boolean reopen() {
    return phase.compareAndSet(Phase.BEGUN, Phase.OPEN);
  }

  boolean isOpen() {
    return phase.get() == Phase.OPEN;
  }

  boolean abort(Throwable why) {
    boolean open = phase.compareAndSet(Phase.OPEN, Phase.OVER);
    if (open) {
      drop(why);
    }
    return open;
  }

  private void drop(Throwable why) {
    aborted.complete(null);
    result.completeExceptionally(why);
  }

  /** Ends the call, and says whether the game gets this outcome. */
  boolean settle(@Nullable R value, @Nullable Throwable failure) {
    if (phase.getAndSet(Phase.OVER) == Phase.OVER) {
      return false;
    }
    return failure == null ? result.complete(value) : result.completeExceptionally(CustodyException.unwrap(failure));
  }

  Call<R> follow(CompletableFuture<R> work) {
    work.whenComplete(this::settle);
    return this;
  }

  @Override
  public boolean cancel(boolean interrupt) {
    return abort(new CancellationException()) ? super.cancel(interrupt) : isCancelled();
  }

  // This is how orTimeout ends a future.
  @Override
  public boolean completeExceptionally(Throwable failure) {
    abort(failure);
    return super.completeExceptionally(failure);
  }

  // Waiting must not depend on the executor of callbacks, whose thread may be the one that waits.
  private CompletableFuture<R> awaited() {
    return applyToEither(result, value -> value);
  }

  @Override
  public R join() {
    return isDone() ? super.join() : awaited().join();
  }

  @Override
  public R get() throws InterruptedException, ExecutionException {
    return isDone() ? super.get() : awaited().get();
  }

  @Override
  public R get(long time, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
    return isDone() ? super.get() : awaited().get(time, unit);
  }
}
