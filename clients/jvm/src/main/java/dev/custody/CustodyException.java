package dev.custody;

import java.util.concurrent.CompletionException;
import java.util.concurrent.ExecutionException;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/** A failure of Custody's. Its {@link #code} says what to do about it. */
public final class CustodyException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Code code;
  private final String kind;
  private final String id;
  private final String holder;
  private final String constraint;

  CustodyException(Code code, String message) {
    this(code, message, null);
  }

  CustodyException(Code code, String message, @Nullable Throwable cause) {
    super(code + ": " + message, cause);
    this.code = code;
    kind = "";
    id = "";
    holder = "";
    constraint = "";
  }

  CustodyException(JsonNode error) {
    super(Wire.text(error, "code") + ": " + Wire.text(error, "message"));
    code = Code.of(Wire.text(error, "code"));
    kind = Wire.text(error, "kind");
    id = Wire.text(error, "id");
    holder = Wire.text(error, "holder");
    constraint = Wire.text(error, "constraint");
  }

  /** Returns the code of a failure, also of one that a future has wrapped, or null if it is not Custody's. */
  public static @Nullable Code codeOf(@Nullable Throwable failure) {
    return failure != null && unwrap(failure) instanceof CustodyException e ? e.code : null;
  }

  static Throwable unwrap(Throwable failure) {
    boolean wrapper = failure instanceof CompletionException || failure instanceof ExecutionException;
    return wrapper && failure.getCause() != null ? unwrap(failure.getCause()) : failure;
  }

  boolean names(String recordKind, String recordId) {
    return kind.equals(recordKind) && id.equals(recordId);
  }

  /** Returns why the call failed. */
  public Code code() {
    return code;
  }

  /** Returns the kind of the record that the server named, or an empty string. */
  public String kind() {
    return kind;
  }

  /** Returns the ID of the record that the server named, or an empty string. */
  public String id() {
    return id;
  }

  /** Returns, for {@link Code#HELD}, the name of the server that holds the record. */
  public String holder() {
    return holder;
  }

  /** Returns the name of the unique index that refused a write, or an empty string. */
  public String constraint() {
    return constraint;
  }
}
