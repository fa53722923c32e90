package dev.custody;

import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/**
 * A record that this server alone may write, kept in memory and saved in the background. Any thread may use it, and its
 * calls take effect in the order in which they are made. Every value that it hands out is a copy.
 */
public final class Session<T> {
  final Kind<T> kind;
  final Hold hold;
  final Notices<T> notices;
  private final Holder holder;

  Session(Kind<T> kind, JsonNode claimed, Notices<T> notices) {
    this.kind = kind;
    this.notices = notices;
    holder = kind.holder;
    Snapshot<T> record = new Snapshot<>(kind, claimed.path("record"));
    hold = new Hold(holder, record, claimed);
  }

  /** Returns the record's ID. */
  public String id() {
    return hold.id;
  }

  /** Returns the proof of this claim, for {@code custody_assert} in the game's own SQL. */
  public String lease() {
    return hold.lease;
  }

  /** Returns the value in memory, without the updates that still wait for a transaction. After the end it is the last value. */
  public T value() {
    return kind.codec.read(hold.parts());
  }

  /** Returns one field of {@link #value}, without decoding the rest. */
  public <V extends @Nullable Object> V get(Field<T, V> field) {
    if (!field.kind.name().equals(kind.name())) {
      throw new CustodyException(Code.INVALID, "the field " + field.name + " is not of the kind " + kind.name());
    }
    return field.codec.read(hold.part(field.name));
  }

  /**
   * Replaces the value in memory by what a function makes of it. The function runs once: at once, unless earlier calls
   * are still under way, and otherwise as a callback after them. If it throws, nothing changes.
   */
  public CompletableFuture<@Nullable Void> update(UnaryOperator<T> change) {
    return inTurn(() -> {
      Map<String, String> before = hold.parts();
      hold.change(Codec.changes(before, kind.codec.parts(change.apply(kind.codec.read(before)))));
    });
  }

  /** Updates one field, at a cost that does not depend on the others. The record's constructor does not see the new value. */
  public <V extends @Nullable Object> CompletableFuture<@Nullable Void> update(Field<T, V> field, UnaryOperator<V> change) {
    return inTurn(() -> hold.change(Map.of(field.name, field.codec.write(change.apply(get(field))))));
  }

  private CompletableFuture<@Nullable Void> inTurn(Runnable update) {
    CustodyException escape = Tx.escape("update");
    if (escape != null) {
      return CompletableFuture.failedFuture(escape);
    }
    if (hold.calls.tryEnter()) {
      return apply(update);
    }
    Call<@Nullable Void> call = new Call<>(holder.threads, holder.patience, () -> {
      CustodyException busy = new CustodyException(Code.BUSY, "an update of " + hold + " waited too long for earlier calls, and was dropped");
      holder.threads.report(busy);
      return busy;
    });
    hold.calls.enter().thenRun(() -> {
      // An update that is dropped gives its turn up even if the game's thread never gets to it.
      call.aborted.thenRun(hold.calls::leave);
      holder.threads.callBack(() -> {
        if (call.begin()) {
          call.follow(apply(update));
        }
      });
    });
    return call;
  }

  private CompletableFuture<@Nullable Void> apply(Runnable update) {
    try {
      hold.requireUpdatable();
      update.run();
      return CompletableFuture.completedFuture(null);
    } catch (Throwable e) { // Kotlin throws checked exceptions too
      if (e instanceof CustodyException) {
        holder.threads.report(e); // few games look at an update's future
      }
      return CompletableFuture.failedFuture(e);
    } finally {
      hold.calls.leave();
    }
  }

  /** Makes every earlier update durable. Later updates do not wait for it. */
  public CompletableFuture<@Nullable Void> save() {
    return holder.finish("save", () -> hold.calls.during(() -> CompletableFuture.completedFuture(hold.save())).thenCompose(saved -> saved));
  }

  /** Saves every earlier update and gives the record up. It succeeds too if the session was already released or handed off. */
  public CompletableFuture<@Nullable Void> release() {
    return holder.finish("release", () -> hold.release(Code.RELEASED));
  }

  /** Says whether the session has ended. */
  public boolean isEnded() {
    return hold.ended.isDone();
  }

  /** Completes when the session ends, with {@link Code#RELEASED}, {@link Code#HANDED_OFF}, {@link Code#LOST} or a failure's code. */
  public CompletableFuture<Code> ended() {
    return hold.ended.thenApplyAsync(CustodyException::code, holder.threads::callBack);
  }
}
