package dev.custody;

import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** A session's claim and its memory, as parts. Nothing here runs the game's code. */
final class Hold {
  /** The refusals of a save that every later one would get too. */
  private static final Set<Code> HOPELESS = Set.of(Code.EXISTS, Code.INVALID, Code.SCHEMA);

  final String kind;
  final String id;
  final String lease;
  /** Orders the game's calls. */
  final Turns calls;
  /** Keeps one write in flight. Whoever needs both takes {@link #calls} first. */
  final Turns writes;
  final CompletableFuture<CustodyException> ended = new CompletableFuture<>();
  /** The transactions that have this session, or wait for it. */
  final Set<Call<?>> transactions = ConcurrentHashMap.newKeySet();

  private final Holder holder;
  private final int schema;
  private final Map<String, String> parts;
  private final Map<String, @Nullable String> unsaved;
  private final Limits limits;
  private final AtomicBoolean autosaving = new AtomicBoolean();
  private JsonNode uniqueFields;
  private long unsavedSince = System.nanoTime();
  private volatile long version;

  Hold(Kind<?> of, JsonNode claimed) {
    Map<String, String> stored = Wire.parts(claimed.path("record"));
    Snapshot<?> record = new Snapshot<>(of, claimed.path("record"));
    holder = of.holder;
    kind = of.name();
    id = record.id();
    lease = Wire.text(claimed, "lease");
    uniqueFields = claimed.path("uniqueFields");
    schema = of.codec.schema();
    version = record.version();
    parts = record.parts();
    unsaved = new HashMap<>(record.loaded.migrated());
    limits = new Limits(kind + " " + id, stored);
    limits.check(unsaved, holder.catalog.rulesOf(kind, schema));
    limits.count(unsaved);
    calls = new Turns(holder.threads.pool);
    writes = new Turns(holder.threads.pool);
  }

  synchronized Map<String, String> parts() {
    return new HashMap<>(parts);
  }

  synchronized String part(String name) {
    return parts.getOrDefault(name, "null");
  }

  synchronized Map<String, @Nullable String> unsaved() {
    return new HashMap<>(unsaved);
  }

  ObjectNode basis() {
    return Wire.object().put("lease", lease).put("version", version);
  }

  void requireLive() {
    CustodyException end = ended.getNow(null);
    if (end != null) {
      throw end;
    }
  }

  synchronized void requireUpdatable() {
    requireLive();
    if (!unsaved.isEmpty() && System.nanoTime() - unsavedSince > holder.maxUnsavedNanos) {
      throw new CustodyException(Code.UNAVAILABLE, this + " has gone unsaved for too long, and takes no updates until it is saved");
    }
  }

  /** Applies an update to memory. Each change gives a part another text, or removes it. */
  synchronized void change(Map<String, ? extends @Nullable String> changes) {
    requireLive();
    for (String name : changes.keySet()) {
      if (isUnique(name)) {
        throw new CustodyException(Code.INVALID, "the field " + name + " is under a unique index, so change it in a transaction");
      }
    }
    limits.check(changes, holder.catalog.rulesOf(kind, schema));
    limits.count(changes);
    if (unsaved.isEmpty()) {
      unsavedSince = System.nanoTime();
    }
    changes.forEach((name, text) -> parts.compute(name, (same, before) -> text));
    unsaved.putAll(changes);
  }

  private boolean isUnique(String name) {
    JsonNode names = uniqueFields.path("names");
    return Wire.flag(uniqueFields, "all") || !names.isEmpty() && names.valueStream().anyMatch(unique -> unique.asString().equals(name));
  }

  /** Refuses updates of these fields from here on, and says whether one of them has an unsaved change. */
  synchronized boolean adopt(JsonNode unique) {
    uniqueFields = unique;
    return unsaved.keySet().stream().anyMatch(this::isUnique);
  }

  /** Takes on the result of a transaction, which carried all that was unsaved. */
  synchronized void committed(Map<String, String> after, long newVersion) {
    limits.count(Codec.changes(parts, after));
    parts.clear();
    parts.putAll(after);
    unsaved.clear();
    version = newVersion;
  }

  void autosave() {
    if (!unsaved().isEmpty() && autosaving.compareAndSet(false, true)) {
      save().whenComplete((saved, failure) -> {
        autosaving.set(false);
        if (failure != null && !ended.isDone()) {
          holder.threads.report(failure);
        }
      });
    }
  }

  CompletableFuture<@Nullable Void> save() {
    return writes.during(() -> write(null));
  }

  CompletableFuture<@Nullable Void> release(Code reason) {
    return releaseOrSave(reason, busy -> {
      throw busy;
    });
  }

  /** Ends the session even if it could only be saved. The holder is about to retire, which frees the record. */
  CompletableFuture<@Nullable Void> close() {
    return releaseOrSave(Code.RELEASED, busy -> {
      released(Code.RELEASED);
      holder.surrender(lease);
    });
  }

  /** Saves instead, and then calls {@code onlySaved}, if {@code custody_assert} holds the release up. */
  private CompletableFuture<@Nullable Void> releaseOrSave(Code reason, Consumer<CustodyException> onlySaved) {
    return calls.during(() -> writes.during(() -> {
      Code end = CustodyException.codeOf(ended.getNow(null));
      if (end == Code.RELEASED || end == Code.HANDED_OFF) {
        return CompletableFuture.completedFuture(null);
      }
      return write(reason).exceptionallyCompose(failure ->
          CustodyException.unwrap(failure) instanceof CustodyException refusal && refusal.code() == Code.BUSY
              ? write(null).thenRun(() -> onlySaved.accept(refusal))
              : CompletableFuture.failedFuture(failure));
    }));
  }

  private CompletableFuture<@Nullable Void> write(@Nullable Code ending) {
    requireLive();
    long start = System.nanoTime();
    Map<String, @Nullable String> sent = unsaved();
    if (sent.isEmpty() && ending == null) {
      return CompletableFuture.completedFuture(null);
    }
    ObjectNode write = Wire.write(basis(), schema, sent).put("release", ending != null).put("accepted", true);
    return holder.committer.save(write).handle((outcome, failure) -> {
      if (failure != null) {
        CustodyException refusal = (CustodyException) failure;
        boolean hopeless = HOPELESS.contains(refusal.code()) && refusal.names(kind, id);
        throw hopeless ? lose("cannot be saved (" + refusal.getMessage() + ")", refusal) : refused(refusal);
      }
      synchronized (this) {
        version = Wire.number(outcome.path("writes").path(0), "version");
        sent.forEach(unsaved::remove);
        unsavedSince = start;
      }
      if (ending != null) {
        released(ending);
      }
      return null;
    });
  }

  /** Ends the session if a write's failure means that its memory must never be stored. Returns what the caller is told. */
  CustodyException refused(CustodyException failure) {
    if (failure.code() == Code.LOST || failure.code() == Code.CONFLICT) {
      return lose("was taken over", failure);
    }
    if (failure.code() == Code.OUTCOME_UNKNOWN) {
      abandon(failure);
    }
    return failure;
  }

  CustodyException lose(String why, @Nullable Throwable cause) {
    CustodyException lost = new CustodyException(Code.LOST, this + " " + why + ", and its unsaved changes are dropped", cause);
    abandon(lost);
    return lost;
  }

  void released(Code reason) {
    ended.complete(new CustodyException(reason, "the session of " + this + " has ended"));
  }

  void abandon(CustodyException why) {
    if (ended.complete(why)) {
      holder.surrender(lease);
      holder.threads.report(why);
    }
  }

  /** Fails the transactions that keep the session from being released. */
  void evictTransactions() {
    transactions.forEach(call -> call.abort(new CustodyException(Code.TIMEOUT, "the transaction kept " + this + " from being released")));
  }

  @Override
  public String toString() {
    return kind + " " + id;
  }
}
