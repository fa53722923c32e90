package dev.custody;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.BooleanSupplier;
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
  /** Only an update that has the turn touches these two. */
  private final Map<String, Creator.Argument> arguments = new HashMap<>();
  private @Nullable Spare<T> spare;
  /** The thread that is in an update's function, and the refusal of an update that it has made there. */
  private volatile @Nullable Thread updating;
  private @Nullable CustodyException nested;

  /** A decoded copy of some parts, which nobody else has seen, for the next update. */
  private record Spare<T>(Map<String, String> parts, T value) {
  }

  Session(Kind<T> kind, JsonNode claimed, Notices<T> notices) {
    this.kind = kind;
    this.notices = notices;
    holder = kind.holder;
    hold = new Hold(kind, claimed);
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
      T draft = spare != null && spare.parts.equals(before) ? spare.value : kind.codec.read(before);
      spare = null;
      Codec.Written<T> after = kind.codec.writeAndRead(run(change, draft));
      spare = new Spare<>(kind.codec.split(after.text(), before), after.copy());
      hold.change(Codec.changes(before, spare.parts));
    });
  }

  /** Updates one field, at a cost that does not depend on the others. It fails if the record's constructor refuses the new value. */
  public <V extends @Nullable Object> CompletableFuture<@Nullable Void> update(Field<T, V> field, UnaryOperator<V> change) {
    return inTurn(() -> {
      String after = field.codec.write(run(change, get(field)));
      if (!after.equals(hold.part(field.name))) {
        requireLoadable(field, after);
        hold.change(Map.of(field.name, after));
      }
    });
  }

  private void requireLoadable(Field<T, ?> field, String text) {
    if (field.creator.accepts(part -> part.equals(field.name) ? text : hold.part(part), arguments)) {
      return;
    }
    Map<String, String> parts = hold.parts();
    parts.put(field.name, text);
    try {
      kind.codec.read(parts);
    } catch (CustodyException e) {
      throw new CustodyException(Code.INVALID, "with this " + field.name + ", " + hold + " could not be loaded again: " + e.getMessage(), e);
    }
  }

  /** A nested update fails the outer one too, since one half without the other could duplicate an item. */
  private <V extends @Nullable Object> V run(UnaryOperator<V> change, V value) {
    nested = null;
    updating = Thread.currentThread();
    try {
      V changed = change.apply(value);
      if (nested != null) {
        throw nested;
      }
      return changed;
    } finally {
      updating = null;
    }
  }

  private CompletableFuture<@Nullable Void> inTurn(Runnable update) {
    if (updating == Thread.currentThread()) {
      nested = new CustodyException(Code.INVALID, hold + " cannot be updated from inside an update; change the function's argument");
      return CompletableFuture.failedFuture(nested);
    }
    CustodyException escape = Tx.escape("update");
    if (escape != null) {
      return CompletableFuture.failedFuture(escape);
    }
    if (hold.calls.tryEnter()) {
      CompletableFuture<@Nullable Void> applied = apply(update);
      hold.calls.leave();
      return applied;
    }
    Call<@Nullable Void> call = new Call<>(holder.threads, holder.patience, () -> {
      CustodyException busy = new CustodyException(Code.BUSY, "an update of " + hold + " waited too long for earlier calls, and was dropped");
      holder.threads.report(busy);
      return busy;
    });
    BooleanSupplier step = () -> {
      boolean begun = call.begin();
      if (begun) {
        call.follow(apply(update));
      }
      return begun;
    };
    hold.calls.enter(step::getAsBoolean).thenRun(() -> {
      // An update that is dropped gives its turn up even if the game's thread never gets to it.
      call.aborted.thenRun(hold.calls::leave);
      holder.threads.callBack(() -> {
        if (step.getAsBoolean()) {
          hold.calls.runStepsAndLeave();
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
    }
  }

  /** Makes every earlier update durable. Later updates do not wait for it. */
  public CompletableFuture<@Nullable Void> save() {
    return holder.finish("save", () -> {
      CompletableFuture<@Nullable Void> due = new CompletableFuture<>();
      CompletableFuture<@Nullable Void> saved = due.thenCompose(turn -> hold.save());
      Runnable step = () -> due.complete(null);
      hold.calls.enter(step).thenRun(step).thenRun(hold.calls::leave);
      return saved;
    });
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
    return Call.begun(holder.threads, hold.ended.thenApply(CustodyException::code));
  }
}
