package dev.custody;

import java.util.List;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.node.ObjectNode;

/** Selects entries of an index. Each value is a number, a string, a boolean or an {@code Instant}. */
public final class Query {
  private List<Object> equal = List.of();
  private @Nullable Object from;
  private @Nullable Object to;
  private boolean descending;

  /** Selects every entry, in ascending order. */
  public Query() {
  }

  /** Requires these values of the index's leading paths. */
  public Query equal(Object... values) {
    equal = List.of(values);
    return this;
  }

  /** Sets the least value of the next path. */
  public Query from(Object least) {
    from = least;
    return this;
  }

  /** Sets the greatest value of the next path. */
  public Query to(Object greatest) {
    to = greatest;
    return this;
  }

  /** Puts the greatest key first. */
  public Query descending() {
    descending = true;
    return this;
  }

  ObjectNode request(Kind<?> kind, String index) {
    Function<@Nullable Object, String> text = value -> value == null ? "" : kind.holder.mapper.writeValueAsString(value);
    ObjectNode query = Wire.object().put("kind", kind.name()).put("index", index)
        .put("from", text.apply(from)).put("to", text.apply(to)).put("descending", descending);
    equal.forEach(value -> query.withArrayProperty("equal").add(text.apply(value)));
    return Wire.object().set("query", query);
  }
}
