package dev.custody;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/** Acts on what the server says of one session, and runs its callbacks. */
final class Notices<T> {
  private final Holder holder;
  private final Consumer<Session<T>> onWanted;
  private final Function<Session<T>, @Nullable CompletionStage<?>> onMail;
  private final AtomicBoolean handingOff = new AtomicBoolean();
  private final AtomicInteger mailNotices = new AtomicInteger();

  Notices(Holder holder, Claim<T> options) {
    this.holder = holder;
    onWanted = options.onWanted;
    onMail = options.onMail;
  }

  static <T> void act(Session<T> session, JsonNode state) {
    if (Wire.flag(state, "lost")) {
      // A write in flight may be the session's own release.
      session.hold.writes.during(() -> CompletableFuture.completedFuture(session.hold.lose("was taken over", null)));
    }
    if (Wire.flag(state, "mail")) {
      session.notices.mail(session);
    }
    if (Wire.flag(state, "wanted")) {
      session.notices.handOff(session);
    }
  }

  private void handOff(Session<T> session) {
    if (!handingOff.compareAndSet(false, true)) {
      return;
    }
    CompletableFuture<@Nullable Void> ready = new CompletableFuture<>();
    holder.threads.after(holder.grace, () -> {
      ready.complete(null);
      session.hold.evictTransactions();
    });
    callBack(session, () -> {
      onWanted.accept(session);
      return null;
    }).thenRun(() -> ready.complete(null));
    ready.thenCompose(done -> session.hold.release(Code.HANDED_OFF)).whenComplete((released, failure) -> {
      if (!session.isEnded()) {
        // The save was refused. The session stays, so that its changes are not dropped.
        holder.threads.report(failure);
        holder.threads.after(holder.grace, () -> handingOff.set(false));
      }
    });
  }

  void mail(Session<T> session) {
    if (mailNotices.getAndIncrement() == 0) {
      readMail(session);
    }
  }

  private void readMail(Session<T> session) {
    int seen = mailNotices.get();
    callBack(session, () -> onMail.apply(session)).thenRun(() -> {
      if (mailNotices.addAndGet(-seen) > 0) {
        readMail(session);
      }
    });
  }

  /** Runs a callback unless the session has ended. The future completes, and never fails, when the callback's work is over. */
  private CompletableFuture<?> callBack(Session<T> session, Supplier<@Nullable CompletionStage<?>> callback) {
    return CompletableFuture.supplyAsync(() -> session.isEnded() ? null : callback.get(), holder.threads::callBack)
        .thenCompose(work -> work == null ? CompletableFuture.<Void>completedFuture(null) : work.thenRun(() -> { }))
        .exceptionally(failure -> {
          holder.threads.report(failure);
          return null;
        });
  }
}
