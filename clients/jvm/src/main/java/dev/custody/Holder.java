package dev.custody;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/** This process as the server knows it: its lease, its sessions and its calls under way. */
final class Holder {
  private static final int CHECKS = 1000;
  private static final Duration LONGEST_WAIT = Duration.ofSeconds(30);
  private static final Duration EXIT_WAIT = Duration.ofSeconds(5);

  final Threads threads;
  final JsonMapper mapper;
  final Link link;
  final Duration patience;
  final Duration grace;
  final long maxUnsavedNanos;
  final Catalog catalog = new Catalog(this);
  /** Set by {@link #register}, before the game has the client. */
  volatile Committer committer;
  volatile String handle = "";

  private final ObjectNode registration;
  private final Duration lease;
  private final Duration autosave;
  private final Map<String, Session<?>> sessions = new ConcurrentHashMap<>();
  private final Set<String> unchecked = ConcurrentHashMap.newKeySet();
  /** By kind, as last announced. They count only for claims that were under way then, whose replies may be older. */
  private final Map<String, JsonNode> uniqueFields = new ConcurrentHashMap<>();
  /** The claims that have no outcome yet, and their records. */
  private final Map<CompletableFuture<?>, ObjectNode> claiming = new ConcurrentHashMap<>();
  private final Set<Call<?>> underWay = ConcurrentHashMap.newKeySet();
  private final AtomicBoolean heeding = new AtomicBoolean();
  private final AtomicLong heeded = new AtomicLong();
  private final Thread exitHook = new Thread(this::saveAtExit, "custody-exit");
  private volatile Duration syncLimit = Link.ATTEMPT;
  private volatile @Nullable Future<?> nextAutosave;
  private volatile boolean retiring;
  private volatile @Nullable CompletableFuture<@Nullable Void> closing;

  Holder(Options options) {
    threads = new Threads(options);
    mapper = Values.mapper(options.json);
    link = new Link(options, threads);
    patience = options.patience;
    grace = options.grace;
    lease = options.lease;
    autosave = options.autosave;
    maxUnsavedNanos = options.maxUnsaved.plus(autosave).toNanos();
    registration = Wire.object().put("name", options.name).put("leaseMs", lease.toMillis());
  }

  <V extends @Nullable Object> Codec<V> codec(Class<?> type, List<Migration> migrations) {
    return new Codec<>(mapper, mapper.constructType(type), true, migrations);
  }

  CompletableFuture<Custody> register() {
    // A JVM that has only just started can take seconds over its first request.
    Call<Custody> call = new Call<>(threads, Collections.max(List.of(patience, Duration.ofSeconds(10))), link::unavailable);
    link.repeat("RegisterHolder", registration, Link.ATTEMPT, () -> call.isOpen() && !link.trustsNone()).whenComplete((reply, failure) -> {
      if (failure != null) {
        call.settle(null, failure);
        return;
      }
      handle = Wire.text(reply, "holder");
      committer = new Committer(link, threads, handle);
      syncLimit = Duration.ofMillis(Wire.number(reply, "heartbeatMs") + Math.max(2000, lease.toMillis() / 3));
      changeHook(Runtime::addShutdownHook);
      if (call.settle(new Custody(this), null)) {
        sync("", 0);
        keepSaving();
      } else {
        changeHook(Runtime::removeShutdownHook);
      }
    });
    return call;
  }

  private void changeHook(BiConsumer<Runtime, Thread> change) {
    try {
      change.accept(Runtime.getRuntime(), exitHook);
    } catch (IllegalStateException ignored) {
      // The JVM is already exiting.
    }
  }

  /** Saves and does not close, because the game's own hooks run meanwhile and may still use their sessions. */
  private void saveAtExit() {
    try {
      CompletableFuture.allOf(sessions.values().stream().map(session -> session.hold.save()).toArray(CompletableFuture<?>[]::new))
          .orTimeout(EXIT_WAIT.toNanos(), TimeUnit.NANOSECONDS).join();
    } catch (CompletionException e) {
      if (closing == null) {
        // The game's thread and its logging may have stopped.
        System.err.println("custody: the JVM exited before every session was saved: " + e.getCause());
      }
    }
  }

  private void keepSaving() {
    if (!retiring) {
      sessions.values().forEach(session -> session.hold.autosave());
      nextAutosave = threads.after(autosave, this::keepSaving);
    }
  }

  private void sync(String cursor, int failures) {
    if (retiring) {
      return;
    }
    ObjectNode request = Wire.object().put("holder", handle).put("cursor", cursor).put("heeded", heeded.getAndSet(0));
    catalog.ruleIds(CHECKS).forEach(request.putObject("rules").putArray("ids")::add);
    for (String checked : unchecked.stream().limit(CHECKS).toList()) {
      unchecked.remove(checked);
      Session<?> session = sessions.get(checked);
      if (session != null) {
        request.withArrayProperty("checks").add(session.hold.basis());
      }
    }
    link.attempt("Sync", Wire.encode(request), syncLimit).whenCompleteAsync((reply, failure) -> {
      if (failure != null) {
        if (failure instanceof CustodyException && failures == 0 && !retiring) {
          threads.report(failure);
        }
        threads.after(Collections.min(List.of(Threads.backoff(failures), lease.dividedBy(10))), () -> sync("", failures + 1));
        return;
      }
      reply.path("rules").forEach(catalog::learn);
      if (Wire.flag(reply, "checkAll")) {
        catalog.declareAgain();
        unchecked.addAll(sessions.keySet());
      }
      reply.path("sessions").forEach(this::act);
      if (reply.hasNonNull("redefinition")) {
        heed(reply.get("redefinition"));
      }
      sync(Wire.text(reply, "cursor"), 0);
    }, threads.pool);
  }

  /** Learns a kind's unique fields, and saves the changes that were made to them before. */
  private void heed(JsonNode redefinition) {
    if (!heeding.compareAndSet(false, true)) {
      return;
    }
    String kind = Wire.text(redefinition, "kind");
    JsonNode unique = redefinition.path("uniqueFields");
    synchronized (this) {
      uniqueFields.put(kind, unique);
    }
    CompletableFuture.allOf(sessions.values().stream().map(session -> session.hold).filter(hold -> hold.kind.equals(kind) && hold.adopt(unique))
        .map(Hold::save).toArray(CompletableFuture<?>[]::new)).whenComplete((saved, failure) -> {
          if (failure == null) {
            heeded.set(Wire.number(redefinition, "id"));
          }
          heeding.set(false);
        });
  }

  private void act(JsonNode state) {
    String claimed = Wire.text(state, "lease");
    Session<?> session = sessions.get(claimed);
    if (session != null) {
      Notices.act(session, state);
    } else if (Wire.flag(state, "wanted")) {
      // It may be the lease of a claim whose reply is on its way, but not of one that begins later.
      ObjectNode key = Wire.key(Wire.text(state, "kind"), Wire.text(state, "id"));
      CompletableFuture.allOf(claiming.entrySet().stream().filter(claim -> claim.getValue().equals(key)).map(Map.Entry::getKey)
          .toArray(CompletableFuture<?>[]::new)).thenRun(() -> {
            if (!sessions.containsKey(claimed)) {
              surrender(claimed);
            }
          });
    }
  }

  CompletableFuture<JsonNode> surrender(String claimed) {
    return link.repeat("Surrender", Wire.object().put("lease", claimed), Link.ATTEMPT, () -> true);
  }

  <T> CompletableFuture<Session<T>> claim(Kind<T> kind, String id, Claim<T> options) {
    Duration wait = options.asks ? Collections.min(List.of(patience, LONGEST_WAIT)) : Duration.ZERO;
    ObjectNode key = Wire.key(kind.name(), id);
    Rules known = catalog.rulesOf(kind.name(), kind.codec.schema());
    JsonNode announced = uniqueFields.get(kind.name());
    ObjectNode request = key.deepCopy().put("requestId", link.newId()).put("holder", handle)
        .put("schema", kind.codec.schema()).put("waitMs", wait.toMillis()).put("knownRules", known == null ? "" : known.id());
    Notices<T> notices = new Notices<>(this, options);
    return start("claim", patience.plus(wait), link::unavailable, call -> {
      if (options.first != null) {
        ObjectNode parts = request.putObject("create").putObject("parts");
        kind.codec.parts(options.first).forEach(parts::put);
      }
      CompletableFuture<@Nullable Void> decided = new CompletableFuture<>();
      claiming.put(decided, key);
      link.repeat("Claim", request, Link.ATTEMPT.plus(wait), Link.whileRemembered())
          .thenAccept(reply -> adopt(call, reply, announced, () -> new Session<>(kind, reply, notices)))
          .whenComplete((adopted, failure) -> {
            claiming.remove(decided);
            decided.complete(null);
            if (failure != null) {
              call.settle(null, failure);
            }
          });
    });
  }

  /** Gives the game a claimed record, or surrenders one that it cannot or will not have. */
  private <T> void adopt(Call<Session<T>> call, JsonNode reply, @Nullable JsonNode announcedBefore, Supplier<Session<T>> open) {
    String claimed = Wire.text(reply, "lease");
    Session<T> session;
    try {
      catalog.learn(reply.path("rules"));
      session = open.get();
      synchronized (this) {
        requireOpen();
        JsonNode announced = uniqueFields.get(session.hold.kind);
        if (announced != announcedBefore) {
          session.hold.adopt(announced);
        }
        sessions.put(claimed, session);
      }
    } catch (RuntimeException | Error e) {
      surrender(claimed).whenComplete((surrendered, failure) -> call.settle(null, e));
      return;
    }
    session.hold.ended.thenRun(() -> sessions.remove(claimed));
    if (!call.settle(session, null)) {
      session.hold.released(Code.RELEASED);
      surrender(claimed);
      return;
    }
    unchecked.add(claimed);
    if (Wire.flag(reply, "hasMail")) {
      session.notices.mail(session);
    }
  }

  CompletableFuture<@Nullable Void> erase(ObjectNode key) {
    return start("erase", patience.plus(LONGEST_WAIT), link::unavailable, call -> {
      if (call.begin()) {
        call.follow(link.decide("HistoryService/Erase", key.put("requestId", link.newId()), Link.ATTEMPT.plus(LONGEST_WAIT)).thenRun(() -> { }));
      }
    });
  }

  private void requireOpen() {
    if (closing != null) {
      throw new CustodyException(Code.INVALID, "the client is closed");
    }
  }

  /** Starts a call that changes something, which a transaction's function may not make and closing waits for. */
  <R extends @Nullable Object> Call<R> start(String name, Duration limit, Supplier<CustodyException> late, Consumer<Call<R>> work) {
    Call<R> call = new Call<>(threads, limit, late);
    try {
      Tx.refuseEscape(name);
      synchronized (this) {
        requireOpen();
        underWay.add(call);
      }
      call.result.whenComplete((result, failure) -> underWay.remove(call));
      work.accept(call);
    } catch (RuntimeException e) {
      call.settle(null, e);
    }
    return call;
  }

  /** Starts a commit, which is sent at once and so cannot be canceled. */
  <R extends @Nullable Object> CompletableFuture<R> change(String name, Supplier<CompletableFuture<R>> work) {
    return start(name, patience, link::unavailable, call -> {
      if (call.begin()) {
        call.follow(work.get());
      }
    });
  }

  /** Starts a save or a release, which goes on whatever becomes of its future, also while the client closes. */
  CompletableFuture<@Nullable Void> finish(String name, Supplier<CompletableFuture<@Nullable Void>> work) {
    CustodyException escape = Tx.escape(name);
    if (escape != null) {
      return CompletableFuture.failedFuture(escape);
    }
    Call<@Nullable Void> call = new Call<>(threads, patience, link::unavailable);
    call.begin();
    return call.follow(work.get());
  }

  <R extends @Nullable Object> Call<R> read(String method, ObjectNode request, Function<JsonNode, R> decode) {
    Call<R> call = new Call<>(threads, patience, link::unavailable);
    if (link.isStopped()) {
      call.abort(new CustodyException(Code.INVALID, "the client is closed"));
      return call;
    }
    return call.follow(link.repeat(method, request, Link.ATTEMPT, call::isOpen).thenApply(decode));
  }

  /** Reads every page. The cursor of each is the field {@code after} of the next request. */
  <V> CompletableFuture<List<V>> readAll(String method, ObjectNode request, String after, Function<JsonNode, Page<V>> decode) {
    // Each page has its own limit of time.
    Call<List<V>> call = new Call<>(threads);
    return call.follow(CompletableFuture.supplyAsync(() -> {
      List<V> all = new ArrayList<>();
      while (call.isOpen()) {
        Page<V> page = read(method, request.put("limit", 1000), decode).result.join();
        all.addAll(page.items());
        if (page.next() == null) {
          break;
        }
        request.put(after, page.next());
      }
      return all;
    }, threads.pool));
  }

  /** Releases every session and retires. The future completes on one of the client's threads. */
  CompletableFuture<@Nullable Void> close() {
    CompletableFuture<@Nullable Void> closed = new CompletableFuture<>();
    synchronized (this) {
      CompletableFuture<@Nullable Void> earlier = closing;
      if (earlier != null) {
        return earlier;
      }
      closing = closed;
    }
    List<Hold> holds = sessions.values().stream().map(session -> session.hold).toList();
    CompletableFuture<Void> released = CompletableFuture.allOf(holds.stream().map(Hold::close).toArray(CompletableFuture<?>[]::new));
    CustodyException late = new CustodyException(Code.TIMEOUT, "the client closed");
    Future<?> eviction = threads.after(grace, () -> underWay.forEach(call -> call.abort(late)));
    CompletableFuture<?>[] awaited = Stream.concat(Stream.of(released), underWay.stream().map(call -> call.result))
        .toArray(CompletableFuture<?>[]::new);
    CompletableFuture.allOf(awaited).orTimeout(patience.plus(grace).toNanos(), TimeUnit.NANOSECONDS).handleAsync((all, ignored) -> {
      eviction.cancel(false);
      retiring = true;
      changeHook(Runtime::removeShutdownHook);
      Objects.requireNonNullElse(nextAutosave, eviction).cancel(false);
      released.completeExceptionally(new CustodyException(Code.OUTCOME_UNKNOWN, "the client closed before every session was saved"));
      link.stop();
      holds.forEach(hold -> hold.abandon(new CustodyException(Code.LOST, "the client closed, and " + hold + " may have lost changes")));
      // If this fails, the lease runs out by itself.
      return link.attempt("RetireHolder", Wire.encode(Wire.object().put("holder", handle)), syncLimit).handle((reply, failure) -> reply);
    }, threads.pool).thenCompose(retired -> retired).thenCompose(retired -> released).whenComplete((done, failure) -> {
      if (failure == null) {
        closed.complete(null);
      } else {
        closed.completeExceptionally(CustodyException.unwrap(failure));
      }
    });
    return closed;
  }
}
