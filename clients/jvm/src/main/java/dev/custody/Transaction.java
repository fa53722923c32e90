package dev.custody;

import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** Runs a transaction's function until one run's reads hold, and commits that run. */
final class Transaction<R extends @Nullable Object> {
  /** A once-key, its request as JSON, and how its result is stored. */
  record Once<R extends @Nullable Object>(String key, String request, Codec<R> codec) {
  }

  private final Holder holder;
  private final Set<Session<?>> sessions;
  private final @Nullable Once<R> once;
  private final TxFunction<R> function;
  private final Call<R> call;
  private @Nullable R result;
  private @Nullable Throwable failure;

  private Transaction(Holder holder, Set<Session<?>> sessions, @Nullable Once<R> once, TxFunction<R> function, Call<R> call) {
    this.holder = holder;
    this.sessions = sessions;
    this.once = once;
    this.function = function;
    this.call = call;
  }

  static <R extends @Nullable Object> CompletableFuture<R> start(Holder holder, Collection<? extends Session<?>> sessions,
      Supplier<@Nullable Once<R>> once, TxFunction<R> function) {
    Supplier<CustodyException> late = () -> new CustodyException(Code.TIMEOUT, "the transaction took over " + holder.patience.toMillis() + " ms");
    return holder.<R>start("a transaction", holder.patience, late,
        call -> new Transaction<>(holder, Set.copyOf(sessions), once.get(), function, call).queue());
  }

  private void queue() {
    if (sessions.stream().anyMatch(session -> session.kind.holder != holder)) {
      throw new CustodyException(Code.INVALID, "a session belongs to another client");
    }
    CompletableFuture<@Nullable Void> over = new CompletableFuture<>();
    CompletableFuture<?>[] turns;
    // Joining every queue in one step gives transactions one order, so none can wait for another in a circle.
    synchronized (holder) {
      turns = sessions.stream().map(session -> session.hold.calls.enterUntil(over)).toArray(CompletableFuture<?>[]::new);
    }
    sessions.forEach(session -> session.hold.transactions.add(call));
    over.thenRun(() -> sessions.forEach(session -> session.hold.transactions.remove(call)));
    call.aborted.thenRun(() -> over.complete(null));
    CompletableFuture.allOf(turns).thenRunAsync(this::runAll, holder.threads.pool).whenComplete((done, thrown) -> {
      over.complete(null);
      call.settle(result, thrown == null ? failure : thrown);
    });
  }

  private void runAll() {
    for (int conflicts = 0; call.isOpen() && !runOnce() && call.reopen(); conflicts++) {
      LockSupport.parkNanos(Threads.backoff(Math.min(conflicts, 5)).toNanos());
    }
  }

  /** Returns false if the function must run again. */
  private boolean runOnce() {
    Tx tx = new Tx(holder, sessions, call);
    String stored = null;
    failure = null;
    try {
      result = tx.run(function);
      stored = once == null ? null : once.codec.write(result);
    } catch (Throwable e) {
      // It counts only if what the function read is still true, so the reads are checked first.
      failure = e;
    }
    if (!call.isOpen()) {
      return true;
    }
    List<Hold> holds = tx.drafts.values().stream().map(draft -> draft.hold).filter(Objects::nonNull).toList();
    CompletableFuture<@Nullable Void> written = new CompletableFuture<>();
    try {
      CompletableFuture<?>[] turns = holds.stream().map(hold -> hold.writes.enterUntil(written)).toArray(CompletableFuture<?>[]::new);
      CompletableFuture.anyOf(CompletableFuture.allOf(turns), call.aborted).join();
      holds.forEach(Hold::requireLive);
      return !call.begin() || commit(tx, holds, stored);
    } finally {
      written.complete(null);
    }
  }

  private boolean commit(Tx tx, List<Hold> holds, @Nullable String stored) {
    ObjectNode request = failure == null ? tx.extras : Wire.object();
    List<Draft<?>> writers = new ArrayList<>();
    for (Draft<?> draft : tx.drafts.values()) {
      ObjectNode write = failure == null ? draft.write() : null;
      if (write != null) {
        writers.add(draft);
        request.withArrayProperty("writes").add(write);
      } else if (draft.read) {
        request.withArrayProperty("checks").add(draft.basis());
      }
    }
    if (once != null) {
      request.putObject("once").put("key", once.key).put("request", once.request).put("result", stored);
    }
    if (request.isEmpty()) {
      return true;
    }
    JsonNode outcome;
    try {
      outcome = Tx.await(holder.committer.commit(request));
    } catch (CustodyException e) {
      if (isStale(tx, holds, e)) {
        return false;
      }
      throw e;
    }
    String replayed = Wire.text(outcome, "replayedResult");
    if (once != null && !replayed.isEmpty()) {
      result = once.codec.read(replayed);
      failure = null;
      return true;
    }
    for (int i = 0; i < writers.size(); i++) {
      writers.get(i).committed(outcome.path("writes").path(i));
    }
    return true;
  }

  /** Says whether a refusal means only that a read is out of date. It ends the sessions that cannot go on after it. */
  private static boolean isStale(Tx tx, List<Hold> holds, CustodyException refusal) {
    if (refusal.code() == Code.OUTCOME_UNKNOWN) {
      holds.forEach(hold -> hold.abandon(refusal));
      return false;
    }
    Draft<?> named = tx.drafts.values().stream().filter(draft -> refusal.names(draft.kind.name(), draft.id)).findAny().orElse(null);
    if (named != null && named.hold != null) {
      throw named.hold.refused(refusal);
    }
    return refusal.code() == Code.CONFLICT || refusal.code() == Code.EXISTS && refusal.constraint().isEmpty() && named != null && named.read;
  }
}
