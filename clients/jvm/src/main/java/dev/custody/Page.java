package dev.custody;

import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/**
 * Some of a listing. A page may be short although more follow.
 *
 * @param items the page's items
 * @param next what to pass as {@code after} for the next page, or null at the end
 */
public record Page<V>(List<V> items, @Nullable String next) {
  static <V> Page<V> of(JsonNode reply, String field, Function<JsonNode, V> read) {
    String next = Wire.text(reply, "next");
    return new Page<>(Wire.list(reply, field, read), next.isEmpty() ? null : next);
  }
}
