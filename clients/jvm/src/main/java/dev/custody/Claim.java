package dev.custody;

import java.util.concurrent.CompletionStage;
import java.util.function.Consumer;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The options of {@link Kind#claim(String, Claim)}. A claim copies them. */
public final class Claim<T> {
  boolean asks = true;
  @Nullable T first;
  Consumer<Session<T>> onWanted = session -> { };
  Function<Session<T>, @Nullable CompletionStage<?>> onMail = session -> null;

  /** Starts from the defaults. */
  public Claim() {
  }

  /** Creates the record with this value if there is none. */
  public Claim<T> orCreate(T value) {
    first = value;
    return this;
  }

  /** Fails with {@link Code#HELD} at once if the record is held, without asking its holder. */
  public Claim<T> withoutHandoff() {
    asks = false;
    return this;
  }

  /** Sets what runs when another server wants the record. The updates that it makes are saved before the handoff. */
  public Claim<T> onWanted(Consumer<Session<T>> callback) {
    onWanted = callback;
    return this;
  }

  /** Sets what runs when letters wait. It does not run again until the stage that it returns, if any, has completed. */
  public Claim<T> onMail(Function<Session<T>, @Nullable CompletionStage<?>> callback) {
    onMail = callback;
    return this;
  }
}
