package dev.custody;

import java.util.Arrays;
import java.util.Locale;

/** Why a call failed. Every code but {@link #OUTCOME_UNKNOWN} means that the call committed nothing. */
public enum Code {
  /** The call is malformed, past a limit, or not allowed where it was made. */
  INVALID,
  /** The once-key was first used for another request. */
  KEY_REUSED,
  /** There is no such record, recipient or letter. */
  NOT_FOUND,
  /** The record exists already, or another has the same value in a unique index. */
  EXISTS,
  /** The record has changed since it was read. */
  CONFLICT,
  /** Other work kept a session or a record for too long. */
  BUSY,
  /** A live server holds the record. */
  HELD,
  /** Another server took the record over. */
  LOST,
  /** The session was released, or its record deleted. */
  RELEASED,
  /** The session was saved and handed to a server that asked for it. */
  HANDED_OFF,
  /** A stored value is newer than its type here, or does not fit it. */
  SCHEMA,
  /** The transaction's assets do not add up. */
  UNBALANCED,
  /** Letters wait for a record that was to be deleted. */
  HAS_MAIL,
  /** The token is bad. */
  UNAUTHENTICATED,
  /** The token's role is too low. */
  PERMISSION_DENIED,
  /** The database refused, or the server gave a code that this client does not know. */
  DATABASE,
  /** A setting is wrong, such as the trusted certificate. */
  CONFIGURATION,
  /** No server answered in time. */
  UNAVAILABLE,
  /** A commit had no outcome in time. It may have gone through, or may yet. */
  OUTCOME_UNKNOWN,
  /** A transaction took too long. */
  TIMEOUT;

  static Code of(String name) {
    return Arrays.stream(values()).filter(code -> code.toString().equals(name)).findAny().orElse(DATABASE);
  }

  /** Returns the code as the protocol spells it. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
