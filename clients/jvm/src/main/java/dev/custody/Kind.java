package dev.custody;

import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** The records of one type, such as players. */
public final class Kind<T> {
  final Holder holder;
  final Codec<T> codec;
  private final String name;
  private final Class<T> type;

  Kind(Holder holder, String name, Class<T> type, List<Migration> migrations) {
    this.holder = holder;
    this.name = name;
    this.type = type;
    codec = holder.codec(type, migrations);
  }

  /** Returns the kind's name. */
  public String name() {
    return name;
  }

  /** Creates a record, or fails with {@link Code#EXISTS}. */
  public CompletableFuture<Snapshot<T>> create(String id, T value) {
    return holder.change("create", () -> store(Wire.key(name, id), Map.of(), Map.of(), value));
  }

  /** Stores a value over a snapshot. It fails with {@link Code#CONFLICT} if the record has changed, and {@link Code#HELD} if it is held. */
  public CompletableFuture<Snapshot<T>> put(Snapshot<T> over, T value) {
    return holder.change("put", () -> store(basis(over), over.loaded.migrated(), over.parts(), value));
  }

  private CompletableFuture<Snapshot<T>> store(ObjectNode basis, Map<String, @Nullable String> migrated, Map<String, String> before, T value) {
    String text = codec.write(value);
    Map<String, @Nullable String> changes = new HashMap<>(migrated);
    changes.putAll(Codec.changes(before, codec.split(text)));
    return holder.committer.commit(Wire.transaction("writes", Wire.write(basis, codec.schema(), changes))).thenApply(outcome -> {
      ObjectNode head = ((ObjectNode) outcome.path("writes").path(0)).put("id", Wire.text(basis, "id"));
      return new Snapshot<>(this, head, new Codec.Loaded(text, Map.of()));
    });
  }

  /** Deletes a record, on the same conditions as {@link #put}. */
  public CompletableFuture<@Nullable Void> delete(Snapshot<T> record) {
    return holder.change("delete", () -> {
      ObjectNode write = Wire.object().put("delete", true).set("on", basis(record));
      return holder.committer.commit(Wire.transaction("writes", write)).thenRun(() -> { });
    });
  }

  private ObjectNode basis(Snapshot<T> record) {
    if (!record.kind.name.equals(name)) {
      throw new CustodyException(Code.INVALID, "the snapshot is of the kind " + record.kind.name + ", not " + name);
    }
    return record.basis();
  }

  /** Reads a record as last saved, held or not, or fails with {@link Code#NOT_FOUND}. */
  public CompletableFuture<Snapshot<T>> get(String id) {
    return holder.read("Get", Wire.key(name, id), reply -> new Snapshot<>(this, reply.path("record")));
  }

  /** Reads every record into memory, in the order of their IDs. */
  public CompletableFuture<List<Snapshot<T>>> list() {
    return holder.readAll("List", Wire.object().put("kind", name), "after", this::records);
  }

  /** Reads up to 1,000 of the records whose IDs start with a prefix. {@code after} is null for the first page. */
  public CompletableFuture<Page<Snapshot<T>>> page(String prefix, @Nullable String after, int limit) {
    ObjectNode request = Wire.object().put("kind", name).put("prefix", prefix).put("after", after).put("limit", limit);
    return holder.read("List", request, this::records);
  }

  private Page<Snapshot<T>> records(JsonNode reply) {
    return Page.of(reply, "records", record -> new Snapshot<>(this, record));
  }

  /** Takes custody of a record. If another server holds it, that one is asked to save it and hand it over. */
  public CompletableFuture<Session<T>> claim(String id) {
    return claim(id, new Claim<>());
  }

  /** Takes custody of a record, with options. */
  public CompletableFuture<Session<T>> claim(String id, Claim<T> options) {
    return holder.claim(this, id, options);
  }

  /** Takes custody of a record, and creates it in the same commit if there is none. */
  public CompletableFuture<Session<T>> claimOrCreate(String id, T first) {
    return claim(id, new Claim<T>().orCreate(first));
  }

  /** Lists a record's restore points, newest first. */
  public CompletableFuture<List<Point>> history(String id) {
    return holder.readAll("HistoryService/ListPoints", Wire.key(name, id), "beforeUs", reply -> {
      List<Point> points = Wire.list(reply, "points", p ->
          new Point(Wire.number(p, "version"), Wire.time(p, "atUs"), Wire.text(p, "name"), Wire.text(p, "server"), Wire.flag(p, "deleted")));
      return new Page<>(points, Wire.number(reply, "nextUs") == 0 ? null : Wire.text(reply, "nextUs"));
    });
  }

  /** Reads a record's value at its newest restore point that is not after a time. */
  public CompletableFuture<T> getAt(String id, Instant time) {
    ObjectNode request = Wire.key(name, id).put("atUs", Wire.micros(time));
    return holder.read("HistoryService/GetAt", request, reply -> codec.read(codec.load(reply.path("record")).text()));
  }

  /** Takes a record by handoff, and removes it for good, with its letters and its history. */
  public CompletableFuture<@Nullable Void> erase(String id) {
    return holder.erase(Wire.key(name, id));
  }

  /** Holds operators and all servers, this one included, to the JSON Schema of a record while this process is live. */
  public CompletableFuture<@Nullable Void> declare(String jsonSchema) {
    return holder.catalog.declare(name, "", codec.schema(), jsonSchema);
  }

  /** Names a top-level field by its name in JSON. A name or a type that the record lacks throws {@link Code#INVALID}. */
  public <V> Field<T, V> field(String field, Class<V> fieldType) {
    return new Field<>(this, holder.mapper, type, field, fieldType);
  }

  /** Names a mailbox that each record of this kind has. */
  public <L> Mailbox<L> mailbox(String mailbox, Class<L> letterType, Migration... migrations) {
    return new Mailbox<>(holder, name, mailbox, holder.codec(letterType, List.of(migrations)));
  }

  /** Names an index of this kind, which an operator or a Go server has declared. */
  public Index<T> index(String index) {
    return new Index<>(this, index);
  }
}
