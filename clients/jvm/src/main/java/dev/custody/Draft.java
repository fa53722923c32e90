package dev.custody;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import java.util.function.UnaryOperator;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** A record inside a transaction. What it has when the function returns is committed. */
public final class Draft<T> {
  final Kind<T> kind;
  final String id;
  /** The session's hold, or null for a record that nobody holds. */
  final @Nullable Hold hold;
  /** Whether the function learned the record's state, as opposed to assuming that it does not exist. */
  boolean read = true;

  private final Tx tx;
  private final @Nullable Snapshot<T> stored;
  private final Map<String, String> before;
  private final Tally assetsBefore;
  private @Nullable T value;
  private boolean releasing;
  private Map<String, String> after = Map.of();
  private Tally assetsAfter = Tally.of(null);

  Draft(Tx tx, Kind<T> kind, String id, @Nullable Hold hold, @Nullable Snapshot<T> stored) {
    this.tx = tx;
    this.kind = kind;
    this.id = id;
    this.hold = hold;
    this.stored = stored;
    if (hold != null) {
      before = hold.parts();
      value = kind.codec.read(before);
    } else {
      before = stored == null ? Map.of() : stored.parts();
      value = stored == null ? null : stored.value();
    }
    assetsBefore = Tally.of(value);
  }

  /** Returns the value so far. Changes to a mutable one count until the function returns. */
  public T get() {
    tx.requireRunning();
    if (value == null) {
      throw new CustodyException(Code.NOT_FOUND, "there is no " + kind.name() + " " + id);
    }
    return value;
  }

  /** Replaces the value. */
  public void set(T next) {
    tx.requireRunning();
    value = Objects.requireNonNull(next, "a record's value cannot be null");
  }

  /** Replaces the value by what a function makes of it. */
  public void update(UnaryOperator<T> change) {
    set(change.apply(get()));
  }

  /** Deletes the record, which ends its session if it has one. */
  public void delete() {
    tx.requireRunning();
    value = null;
  }

  /** Releases the record's session in the same commit. */
  public void release() {
    tx.requireRunning();
    if (hold == null) {
      throw new CustodyException(Code.INVALID, kind.name() + " " + id + " is no session, so it cannot be released");
    }
    releasing = true;
  }

  boolean exists() {
    return value != null;
  }

  /** Encodes the value as the function left it. */
  void seal() {
    after = value == null ? Map.of() : kind.codec.parts(value);
    assetsAfter = Tally.of(value);
  }

  ObjectNode basis() {
    if (hold != null) {
      return hold.basis();
    }
    return stored == null ? Wire.key(kind.name(), id) : stored.basis();
  }

  /** Returns the write that a sealed draft needs, or null if a check will do. */
  @Nullable ObjectNode write() {
    boolean existed = hold != null || stored != null;
    ObjectNode write;
    if (value == null) {
      if (!existed) {
        return null;
      }
      write = Wire.object().put("delete", true).set("on", basis());
    } else {
      Map<String, @Nullable String> edits = Codec.changes(before, after);
      Map<String, @Nullable String> changes = hold == null ? new HashMap<>() : hold.unsaved();
      if (existed && !releasing && edits.isEmpty() && changes.isEmpty()) {
        return null;
      }
      if (stored != null) {
        changes.putAll(stored.loaded.migrated());
      }
      changes.putAll(edits);
      write = Wire.write(basis(), kind.codec.schema(), changes).put("release", releasing);
    }
    assetsBefore.list(write, "assetsBefore", assetsAfter);
    assetsAfter.list(write, "assetsAfter", assetsBefore);
    return write;
  }

  void committed(JsonNode written) {
    if (hold != null) {
      hold.committed(value == null ? before : after, Wire.number(written, "version"));
      if (value == null || releasing) {
        hold.released(Code.RELEASED);
      }
    }
  }
}
