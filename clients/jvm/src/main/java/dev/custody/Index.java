package dev.custody;

import java.util.Arrays;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/** Finds a kind's records by what they had when they were last saved. */
public final class Index<T> {
  private final Kind<T> kind;
  private final String name;

  Index(Kind<T> kind, String name) {
    this.kind = kind;
    this.name = name;
  }

  /** Reads the first record with a key, which in a unique index is the only one, or fails with {@link Code#NOT_FOUND}. */
  public CompletableFuture<Snapshot<T>> get(Object... key) {
    return kind.holder.read("Find", new Query().equal(key).request(kind, name).put("limit", 1), reply -> matches(reply).items().stream()
        .findFirst().orElseThrow(() -> new CustodyException(Code.NOT_FOUND, "the index " + name + " has no " + Arrays.toString(key))));
  }

  /** Reads up to 1,000 matches, in the order of their keys. {@code after} is null for the first page. */
  public CompletableFuture<Page<Snapshot<T>>> find(Query query, @Nullable String after, int limit) {
    return kind.holder.read("Find", query.request(kind, name).put("after", after).put("limit", limit), this::matches);
  }

  /** Counts the matches. */
  public CompletableFuture<Long> count(Query query) {
    return kind.holder.read("Count", query.request(kind, name), reply -> Wire.number(reply, "count"));
  }

  /** Gives a record's place among the matches, from 1. Equal keys share a rank. */
  public CompletableFuture<Long> rank(String id, Query query) {
    return kind.holder.read("Rank", query.request(kind, name).put("id", id), reply -> Wire.number(reply, "rank"));
  }

  private Page<Snapshot<T>> matches(JsonNode reply) {
    return Page.of(reply, "matches", match -> new Snapshot<>(kind, match.path("record")));
  }
}
