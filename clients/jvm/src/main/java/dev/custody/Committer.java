package dev.custody;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** Repeats transactions until they have an outcome, and puts the saves that are due together in one call. */
final class Committer {
  private static final int CALLS = 4;
  private static final int BATCH = 1000;
  private static final int BATCH_CHARS = 1 << 20;
  /** A call that takes longer, as on a frozen instance or a locked record, holds up no others. */
  private static final long STUCK_MS = 100;

  private static final class Entry {
    final CompletableFuture<JsonNode> outcome = new CompletableFuture<>();
    final String text;
    final BooleanSupplier repeatable;
    boolean shared;
    int doubts;

    Entry(ObjectNode transaction, boolean shared, BooleanSupplier repeatable) {
      text = Wire.encode(transaction);
      this.shared = shared;
      this.repeatable = repeatable;
    }
  }

  private final Link link;
  private final Threads threads;
  private final String opening;
  private final Queue<Entry> due = new ArrayDeque<>();
  private int calls;

  Committer(Link link, Threads threads, String holder) {
    this.link = link;
    this.threads = threads;
    opening = "{\"holder\":" + Wire.JSON.writeValueAsString(holder) + ",\"transactions\":[";
  }

  /** Commits a transaction in a call of its own, so that nothing else waits if it does. */
  CompletableFuture<JsonNode> commit(ObjectNode transaction) {
    return submit(new Entry(transaction.put("requestId", link.newId()), false, Link.whileRemembered()));
  }

  /** Commits a session's write beside others. Only a plain save can be repeated for any length of time. */
  CompletableFuture<JsonNode> save(ObjectNode write) {
    ObjectNode transaction = Wire.transaction("writes", write).put("requestId", link.newId());
    return submit(new Entry(transaction, true, Wire.flag(write, "release") ? Link.whileRemembered() : () -> true));
  }

  private CompletableFuture<JsonNode> submit(Entry entry) {
    if (!entry.shared) {
      send(List.of(entry));
      return entry.outcome;
    }
    synchronized (this) {
      due.add(entry);
      if (calls < CALLS) {
        calls++;
        threads.pool.execute(this::sendDue);
      }
    }
    return entry.outcome;
  }

  private void sendDue() {
    List<Entry> batch = new ArrayList<>();
    synchronized (this) {
      for (int chars = 0; !due.isEmpty() && batch.size() < BATCH && chars < BATCH_CHARS;) {
        chars += due.element().text.length();
        batch.add(due.remove());
      }
      if (batch.isEmpty()) {
        calls--;
        return;
      }
    }
    send(batch).copy().orTimeout(STUCK_MS, TimeUnit.MILLISECONDS).whenCompleteAsync((result, failure) -> sendDue(), threads.pool);
  }

  private CompletableFuture<JsonNode> send(List<Entry> batch) {
    String body = opening + String.join(",", batch.stream().map(entry -> entry.text).toList()) + "]}";
    int instance = link.current();
    return link.attempt("Commit", body, Link.ATTEMPT.plusSeconds(body.length() >> 20)).whenComplete((reply, failure) -> {
      for (int i = 0; i < batch.size(); i++) {
        Entry entry = batch.get(i);
        if (failure == null) {
          judge(entry, reply.path("outcomes").path(i), instance);
        } else if (!(failure instanceof CustodyException)) {
          repeat(entry);
        } else if (batch.size() > 1) {
          // Another entry may be the cause.
          entry.shared = false;
          submit(entry);
        } else {
          entry.outcome.completeExceptionally(entry.doubts == 0 ? failure : Link.unknown(failure));
        }
      }
    });
  }

  private void judge(Entry entry, JsonNode outcome, int instance) {
    JsonNode error = outcome.path("error");
    if (!outcome.isObject() || Wire.flag(error, "repeat")) {
      link.avoid(instance);
      repeat(entry);
    } else if (error.isObject()) {
      entry.outcome.completeExceptionally(new CustodyException(error));
    } else {
      entry.outcome.complete(outcome);
    }
  }

  private void repeat(Entry entry) {
    threads.after(Threads.backoff(entry.doubts++), () -> {
      if (link.isStopped() || !entry.repeatable.getAsBoolean()) {
        entry.outcome.completeExceptionally(Link.unknown(link.unavailable()));
      } else {
        submit(entry);
      }
    });
  }
}
