package dev.custody;

import java.time.Instant;
import java.time.temporal.ChronoUnit;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/** Builds and reads the protocol's messages. */
final class Wire {
  static final JsonMapper JSON = new JsonMapper();

  private Wire() {
  }

  static ObjectNode object() {
    return JSON.createObjectNode();
  }

  static ObjectNode key(String kind, String id) {
    return object().put("kind", kind).put("id", id);
  }

  static String text(JsonNode message, String field) {
    return message.path(field).asString("");
  }

  static long number(JsonNode message, String field) {
    return message.path(field).asLong(0);
  }

  static boolean flag(JsonNode message, String field) {
    return message.path(field).asBoolean(false);
  }

  static Instant time(JsonNode message, String field) {
    return Instant.EPOCH.plus(number(message, field), ChronoUnit.MICROS);
  }

  static long micros(Instant time) {
    return time.getEpochSecond() * 1_000_000 + time.getNano() / 1000;
  }

  static <V> List<V> list(JsonNode message, String field, Function<JsonNode, V> read) {
    return message.path(field).valueStream().map(read).toList();
  }

  static Map<String, String> parts(JsonNode record) {
    Map<String, String> parts = new HashMap<>();
    record.path("parts").forEachEntry((part, text) -> parts.put(part, text.asString()));
    return parts;
  }

  /** Returns a write of changes to parts, in which null removes a part. */
  static ObjectNode write(ObjectNode basis, int schema, Map<String, @Nullable String> changes) {
    ObjectNode write = object().put("schema", schema).set("on", basis);
    changes.forEach((name, text) -> {
      if (text == null) {
        write.withArrayProperty("remove").add(name);
      } else {
        write.withObjectProperty("set").put(name, text);
      }
    });
    return write;
  }

  /** Returns a transaction with one entry in one of its lists. */
  static ObjectNode transaction(String list, ObjectNode entry) {
    ObjectNode transaction = object();
    transaction.putArray(list).add(entry);
    return transaction;
  }

  static String encode(JsonNode message) {
    return wellFormed(JSON.writeValueAsString(message));
  }

  /** Refuses text that UTF-8 cannot spell, which Java would send with a question mark in its place. */
  static String wellFormed(String text) {
    for (int i = 0; i < text.length(); i++) {
      if (Character.isSurrogate(text.charAt(i)) && !Character.isSupplementaryCodePoint(text.codePointAt(i++))) {
        throw new CustodyException(Code.INVALID, "a string has half of a surrogate pair");
      }
    }
    return text;
  }
}
