package dev.custody;

import java.time.Instant;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/**
 * A game server's connection to {@code custody serve}. Make one for each process. Any thread may use it.
 *
 * <p>Only {@link #close} blocks. Every other call that needs the server returns a future, which fails with a
 * {@link CustodyException}. If {@code cancel} on that future returns true, the call commits no change.
 */
public final class Custody implements AutoCloseable {
  private final Holder holder;

  Custody(Holder holder) {
    this.holder = holder;
  }

  /** Registers this process, and starts renewing its lease. */
  public static CompletableFuture<Custody> connect(Options options) {
    return new Holder(options).register();
  }

  /** Names a kind of record. The type is one that Jackson maps to a JSON object, such as a Java record. */
  public <T> Kind<T> kind(String name, Class<T> type, Migration... migrations) {
    return new Kind<>(holder, name, type, List.of(migrations));
  }

  /** Runs a transaction that edits no session. */
  public <R extends @Nullable Object> CompletableFuture<R> tx(TxFunction<R> function) {
    return tx(List.of(), function);
  }

  /** Runs a transaction that may edit these sessions. It follows their earlier calls, and later ones wait for it. */
  public <R extends @Nullable Object> CompletableFuture<R> tx(Collection<? extends Session<?>> sessions, TxFunction<R> function) {
    return Transaction.start(holder, sessions, () -> null, function);
  }

  /**
   * Runs a transaction that commits at most once for a key, whichever server sends it. A repeat gets the first result.
   * The request describes what is asked for, and another request with the same key fails with {@link Code#KEY_REUSED}.
   */
  public <R> CompletableFuture<R> once(String key, Object request, Class<R> resultType, Collection<? extends Session<?>> sessions,
      TxFunction<R> function) {
    return Transaction.start(holder, sessions,
        () -> new Transaction.Once<>(key, holder.mapper.writeValueAsString(request), holder.<R>codec(resultType, List.of())), function);
  }

  /**
   * Reads up to 1,000 of the logged commits between two times, oldest first, each as the JSON that {@code custody log --json} prints.
   * {@code until} may be null, and {@code after} is null for the first page.
   */
  public CompletableFuture<Page<String>> log(Instant since, @Nullable Instant until, @Nullable String after, int limit) {
    ObjectNode request = Wire.object().put("sinceUs", Wire.micros(since)).put("untilUs", until == null ? 0 : Wire.micros(until))
        .put("after", after).put("limit", limit);
    return holder.read("HistoryService/ListLog", request, reply -> Page.of(reply, "commits", JsonNode::asString));
  }

  /** Does what {@link #close} does, without blocking. */
  public CompletableFuture<@Nullable Void> closeAsync() {
    CustodyException escape = Tx.escape("close");
    if (escape != null) {
      return CompletableFuture.failedFuture(escape);
    }
    return Call.begun(holder.threads, holder.close());
  }

  /**
   * Waits for the calls under way, saves and releases every session, and ends the lease. It throws if a session could not be saved.
   * Meanwhile it runs callbacks on the calling thread, so a game's main thread may call it.
   */
  @Override
  public void close() {
    Tx.refuseEscape("close");
    CompletableFuture<@Nullable Void> closed = holder.close();
    holder.threads.serveUntil(closed);
    Tx.await(closed);
  }
}
