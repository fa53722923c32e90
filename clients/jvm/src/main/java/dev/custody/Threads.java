package dev.custody;

import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** A client's threads. They are daemons and end when idle, so there is nothing to shut down. */
final class Threads {
  private static final ThreadFactory DAEMONS = task -> {
    Thread thread = new Thread(task, "custody");
    thread.setDaemon(true);
    return thread;
  };

  final Executor pool = new ThreadPoolExecutor(0, Integer.MAX_VALUE, 5, TimeUnit.SECONDS, new SynchronousQueue<>(), DAEMONS);
  private final ScheduledThreadPoolExecutor timer = new ScheduledThreadPoolExecutor(1, DAEMONS);
  private final BlockingQueue<Runnable> due = new LinkedBlockingQueue<>();
  private final Executor game;
  private final Consumer<Throwable> onError;

  Threads(Options options) {
    game = Objects.requireNonNullElse(options.callbacks, pool);
    onError = options.onError;
    timer.setRemoveOnCancelPolicy(true);
    timer.setKeepAliveTime(5, TimeUnit.SECONDS);
    timer.allowCoreThreadTimeOut(true);
  }

  /** Returns a random pause that grows with the number of failures, up to a second. */
  static Duration backoff(int failures) {
    long most = Math.min(1000, 5L << Math.min(failures, 10));
    return Duration.ofMillis(ThreadLocalRandom.current().nextLong(most / 2, most + 1));
  }

  Future<?> after(Duration pause, Runnable task) {
    return timer.schedule(() -> pool.execute(task), pause.toNanos(), TimeUnit.NANOSECONDS);
  }

  /** Runs the game's code where the game wants it. */
  void callBack(Runnable task) {
    due.add(task);
    try {
      game.execute(() -> run(due.poll()));
    } catch (RuntimeException refused) {
      // A game's scheduler refuses tasks while it stops, and the last updates must still be made.
      pool.execute(() -> run(due.poll()));
    }
  }

  void report(Throwable failure) {
    callBack(() -> onError.accept(CustodyException.unwrap(failure)));
  }

  /** Runs callbacks on this thread until a future is done, since this may be the thread that they wait for. */
  void serveUntil(CompletableFuture<?> end) {
    end.whenComplete((result, failure) -> due.add(() -> { }));
    boolean interrupted = false;
    while (!end.isDone() || !due.isEmpty()) {
      try {
        run(due.poll(20, TimeUnit.MILLISECONDS));
      } catch (InterruptedException e) {
        interrupted = true;
      }
    }
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private static void run(@Nullable Runnable task) {
    try {
      if (task != null) {
        task.run();
      }
    } catch (RuntimeException e) {
      System.getLogger("custody").log(System.Logger.Level.WARNING, "onError failed", e);
    }
  }
}
