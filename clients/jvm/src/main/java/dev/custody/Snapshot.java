package dev.custody;

import java.util.Map;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** A record as it was last saved when it was read. {@link Kind#put} stores a change only if it still is. */
public final class Snapshot<T> {
  final Kind<T> kind;
  final Codec.Loaded loaded;
  private final JsonNode head;
  private final T value;

  Snapshot(Kind<T> kind, JsonNode record) {
    this(kind, record, kind.codec.load(record));
  }

  Snapshot(Kind<T> kind, JsonNode record, Codec.Loaded loaded) {
    this.kind = kind;
    this.loaded = loaded;
    head = ((ObjectNode) record).without("parts");
    value = kind.codec.read(loaded.text());
  }

  /** Returns the record's ID. */
  public String id() {
    return Wire.text(head, "id");
  }

  /** Returns the record's value, which the caller may keep and change. */
  public T value() {
    return value;
  }

  /** Returns the record's version, which every change, claim and release raises. */
  public long version() {
    return Wire.number(head, "version");
  }

  /** Returns the name of the server that held the record, or null. That server may have had unsaved changes. */
  public @Nullable String holder() {
    String holder = Wire.text(head, "holder");
    return holder.isEmpty() ? null : holder;
  }

  ObjectNode basis() {
    return Wire.key(kind.name(), id()).put("version", version()).put("stamp", Wire.text(head, "stamp"));
  }

  /** Returns the parts as this client spells them, whatever the game has done to the value since. */
  Map<String, String> parts() {
    return kind.codec.parts(kind.codec.read(loaded.text()));
  }
}
