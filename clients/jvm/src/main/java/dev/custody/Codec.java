package dev.custody;

import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonParser;
import tools.jackson.core.JsonToken;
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
  private static final int MAX_BYTES = 16 << 20;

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

  /** Encodes a value, and refuses one that could not be stored or read back. */
  String write(T value) {
    try {
      String text = Wire.wellFormed(writer.writeValueAsString(value));
      if (text.length() > MAX_BYTES / 3 && text.getBytes(StandardCharsets.UTF_8).length > MAX_BYTES) {
        throw new CustodyException(Code.INVALID, "this " + name + " has more than 16 MiB");
      }
      reader.readValue(text);
      return text;
    } catch (JacksonException | ArithmeticException | IllegalArgumentException e) {
      throw new CustodyException(Code.INVALID, "this " + name + " cannot be stored and read back: " + e.getMessage(), e);
    }
  }

  Map<String, String> parts(T value) {
    return split(write(value));
  }

  Map<String, String> split(String object) {
    Map<String, String> parts = new HashMap<>();
    try (JsonParser parser = Wire.JSON.createParser(object.toCharArray())) {
      if (parser.nextToken() != JsonToken.START_OBJECT) {
        throw new CustodyException(Code.INVALID, "a record must be a JSON object, and this " + name + " is not");
      }
      while (parser.nextToken() == JsonToken.PROPERTY_NAME) {
        String part = parser.currentName();
        parser.nextToken();
        int start = (int) parser.currentTokenLocation().getCharOffset();
        parser.skipChildren().finishToken();
        parts.put(part, object.substring(start, (int) parser.currentLocation().getCharOffset()));
      }
    }
    return parts;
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
    Map<String, String> parts = new HashMap<>();
    record.path("parts").forEachEntry((part, text) -> parts.put(part, text.asString()));
    String stored = join(parts);
    long schema = Wire.number(record, "schema");
    if (schema == schema()) {
      return new Loaded(stored, Map.of());
    }
    String text = migrate(stored, schema);
    // Both sides are spelled by one writer, so that a part which no migration touched stays byte for byte.
    return new Loaded(text, changes(split(mapper.writeValueAsString(mapper.readTree(stored))), split(text)));
  }
}
