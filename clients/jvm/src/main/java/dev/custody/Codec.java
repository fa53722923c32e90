package dev.custody;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonParser;
import tools.jackson.core.io.JsonStringEncoder;
import tools.jackson.databind.DeserializationContext;
import tools.jackson.databind.JavaType;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.ObjectWriter;
import tools.jackson.databind.ValueDeserializer;
import tools.jackson.databind.deser.DeserializationProblemHandler;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/** Turns the values of one type into JSON text and into parts, and back. */
final class Codec<T extends @Nullable Object> {
  private final JsonMapper mapper;
  private final String name;
  private final ObjectReader reader;
  private final ObjectWriter writer;
  private final List<Migration> migrations;

  /** With {@code lenient}, the outermost object may have members that the type lacks. */
  Codec(JsonMapper mapper, JavaType type, boolean lenient, List<Migration> migrations) {
    this.mapper = mapper;
    this.migrations = migrations;
    name = type.getRawClass().getSimpleName();
    writer = mapper.writerFor(type);
    reader = mapper.readerFor(type).withHandler(new DeserializationProblemHandler() {
      @Override
      public boolean handleUnknownProperty(DeserializationContext context, JsonParser parser, ValueDeserializer<?> deserializer,
          Object owner, String member) {
        Class<?> ownerType = owner instanceof Class<?> c ? c : owner.getClass();
        parser.skipChildren();
        return lenient && type.isTypeOrSuperTypeOf(ownerType) && context.getParser().streamReadContext().getNestingDepth() <= 1;
      }
    });
  }

  int schema() {
    return migrations.size();
  }

  T read(String text) {
    try {
      return reader.readValue(text);
    } catch (JacksonException e) {
      throw new CustodyException(Code.SCHEMA, "the stored value does not fit " + name + ": " + e.getMessage(), e);
    }
  }

  T read(Map<String, String> parts) {
    return read(join(parts));
  }

  /** A value's text, and the copy that was read back from it. */
  record Written<T extends @Nullable Object>(String text, T copy) {
  }

  String write(T value) {
    return writeAndRead(value).text;
  }

  /** Encodes a value, and refuses one that could not be stored or read back. */
  Written<T> writeAndRead(T value) {
    try {
      Heirs heirs = new Heirs();
      String text = Wire.wellFormed(heirs.write(writer, value));
      if (text.length() > Limits.MAX_BYTES / 3 && Limits.sizeOf(text) > Limits.MAX_BYTES) {
        throw new CustodyException(Code.INVALID, "this " + name + " has more than 16 MiB");
      }
      T copy = reader.readValue(text);
      // The outermost object is written as its declared type, whatever its class, so it may not have been counted.
      if (text.startsWith("{") && !(value instanceof Map) && copy != null
          && copy.getClass() != value.getClass() && copy.getClass().isInstance(value)) {
        throw Heirs.lost(value.getClass());
      }
      heirs.requireIn(writer, copy);
      return new Written<>(text, copy);
    } catch (JacksonException | ArithmeticException | IllegalArgumentException e) {
      throw new CustodyException(Code.INVALID, "this " + name + " cannot be stored and read back: " + e.getMessage(), e);
    }
  }

  Map<String, String> parts(T value) {
    return split(write(value));
  }

  Map<String, String> split(String object) {
    return split(object, Map.of());
  }

  /** Returns the exact text of each member of valid JSON. A member that is as before is passed over at once, which a parser cannot do. */
  Map<String, String> split(String object, Map<String, String> before) {
    if (!object.stripLeading().startsWith("{")) {
      throw new CustodyException(Code.INVALID, "a record must be a JSON object, and this " + name + " is not");
    }
    Map<String, String> parts = new HashMap<>();
    for (int at = object.indexOf('"'); at >= 0; at = object.indexOf('"', at)) {
      String quoted = object.substring(at, endOfText(object, at) + 1);
      String part = quoted.contains("\\") ? Wire.JSON.readValue(quoted, String.class) : quoted.substring(1, quoted.length() - 1);
      int start = object.indexOf(':', at + quoted.length()) + 1;
      String known = before.get(part);
      boolean same = known != null && object.startsWith(known, start) && endsMember(object.charAt(start + known.length()));
      at = same ? start + known.length() : endOfMember(object, start);
      parts.put(part, same ? known : object.substring(start, at).strip());
    }
    return parts;
  }

  private static boolean endsMember(char c) {
    return c == ',' || c == '}';
  }

  private static int endOfMember(String json, int start) {
    int at = start;
    for (int depth = 0; depth > 0 || !endsMember(json.charAt(at)); at++) {
      switch (json.charAt(at)) {
        case '"' -> at = endOfText(json, at);
        case '{', '[' -> depth++;
        case '}', ']' -> depth--;
        default -> { }
      }
    }
    return at;
  }

  private static int endOfText(String json, int quote) {
    int at = quote + 1;
    while (json.charAt(at) != '"') {
      at += json.charAt(at) == '\\' ? 2 : 1;
    }
    return at;
  }

  static String join(Map<String, String> parts) {
    StringBuilder object = new StringBuilder("{");
    parts.forEach((part, text) -> {
      object.append(object.length() == 1 ? "\"" : ",\"");
      JsonStringEncoder.getInstance().quoteAsString(part, object);
      object.append("\":").append(text);
    });
    return object.append('}').toString();
  }

  /** Returns the parts that differ, with null for one that is gone. */
  static Map<String, @Nullable String> changes(Map<String, String> before, Map<String, String> after) {
    Map<String, @Nullable String> changes = new HashMap<>(after);
    before.forEach((part, text) -> {
      if (!after.containsKey(part)) {
        changes.put(part, null);
      } else {
        changes.remove(part, text);
      }
    });
    return changes;
  }

  /** Brings text that was stored at a schema number up to this type's. */
  String migrate(String text, long from) {
    if (from > schema()) {
      throw new CustodyException(Code.SCHEMA, "the stored value has had " + from + " migrations, and " + name + " has " + schema());
    }
    String migrated = text;
    for (int i = (int) from; i < schema(); i++) {
      try {
        ObjectNode result = migrations.get(i).apply((ObjectNode) mapper.readTree(migrated));
        migrated = mapper.writeValueAsString(Objects.requireNonNull(result, "it returned null"));
      } catch (RuntimeException e) {
        throw new CustodyException(Code.SCHEMA, "migration " + (i + 1) + " of " + name + " failed: " + e, e);
      }
    }
    return migrated;
  }

  /** A record after its migrations, and what they changed, which its next write must carry. */
  record Loaded(String text, Map<String, @Nullable String> migrated) {
  }

  Loaded load(JsonNode record) {
    String stored = join(Wire.parts(record));
    long schema = Wire.number(record, "schema");
    if (schema == schema()) {
      return new Loaded(stored, Map.of());
    }
    String text = migrate(stored, schema);
    // Both sides are spelled by one writer, so that a part which no migration touched stays byte for byte.
    return new Loaded(text, changes(split(mapper.writeValueAsString(mapper.readTree(stored))), split(text)));
  }
}
