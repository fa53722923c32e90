package dev.custody;

import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JacksonException;
import tools.jackson.core.StreamReadConstraints;
import tools.jackson.core.StreamReadFeature;
import tools.jackson.core.json.JsonFactory;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.cfg.JsonNodeFeature;
import tools.jackson.databind.json.JsonMapper;

/** Refuses the changes to a session that could not be saved. It counts the parts that the session's type does not know too. */
final class Limits {
  static final int MAX_DEPTH = 64;
  static final int MAX_BYTES = 16 << 20;
  private static final int MAX_PARTS = 256;
  private static final int MAX_NAME = 128;
  private static final ObjectReader PART = JsonMapper.builder(JsonFactory.builder().enable(StreamReadFeature.STRICT_DUPLICATE_DETECTION)
      .streamReadConstraints(StreamReadConstraints.builder().maxNestingDepth(MAX_DEPTH).build()).build())
      .enable(JsonNodeFeature.USE_BIG_DECIMAL_FOR_FLOATS).build().readerFor(JsonNode.class);

  private final String record;
  private final Map<String, Integer> sizes = new HashMap<>();
  private long total;

  Limits(String record, Map<String, String> stored) {
    this.record = record;
    count(stored);
  }

  void check(Map<String, ? extends @Nullable String> changes, @Nullable Rules rules) {
    int parts = sizes.size();
    long bytes = total;
    for (Map.Entry<String, ? extends @Nullable String> change : changes.entrySet()) {
      String name = change.getKey();
      Integer size = sizes.get(name);
      if (size == null && (name.isEmpty() || name.indexOf(0) >= 0 || sizeOf(name) > MAX_NAME)) {
        throw refusal(Code.INVALID, "a field's name must have 1 to " + MAX_NAME + " bytes, and no NUL");
      }
      parts += (change.getValue() == null ? 0 : 1) - (size == null ? 0 : 1);
      bytes += sizeOf(change.getValue()) - (size == null ? 0 : size);
    }
    if (parts > MAX_PARTS) {
      throw refusal(Code.INVALID, "it would have " + parts + " fields; the limit is " + MAX_PARTS);
    }
    if (bytes > MAX_BYTES) {
      throw refusal(Code.INVALID, "it would be " + bytes + " bytes of JSON; the limit is " + MAX_BYTES);
    }
    changes.forEach((name, text) -> {
      JsonNode value;
      try {
        value = text == null ? null : PART.readValue(text);
      } catch (JacksonException e) {
        throw refusal(Code.INVALID, name + ": " + e.getOriginalMessage());
      }
      String misfit = rules == null ? null : rules.misfitOf(name, value);
      if (misfit != null) {
        throw refusal(Code.SCHEMA, misfit);
      }
    });
  }

  /** Takes note of changes that have been made. */
  void count(Map<String, ? extends @Nullable String> changes) {
    changes.forEach((name, text) -> {
      int size = sizeOf(text);
      Integer before = text == null ? sizes.remove(name) : sizes.put(name, size);
      total += size - (before == null ? 0 : before);
    });
  }

  static int sizeOf(@Nullable String text) {
    return text == null ? 0 : text.getBytes(StandardCharsets.UTF_8).length;
  }

  private CustodyException refusal(Code code, String why) {
    return new CustodyException(code, record + " could not be saved: " + why);
  }
}
