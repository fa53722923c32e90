package dev.custody;

import org.jspecify.annotations.Nullable;

/**
 * The body of a transaction. It runs on one of the client's threads, and again if something that it read has changed,
 * so it must change things only through its {@link Tx}.
 */
@FunctionalInterface
public interface TxFunction<R extends @Nullable Object> {
  /** Returns the transaction's result. If it throws, nothing is committed. */
  R run(Tx tx) throws Exception;
}
