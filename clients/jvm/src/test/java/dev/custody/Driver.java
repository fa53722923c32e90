package dev.custody;

import com.fasterxml.jackson.annotation.JsonAnyGetter;
import com.fasterxml.jackson.annotation.JsonAnySetter;
import com.fasterxml.jackson.annotation.JsonProperty;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.math.BigInteger;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.time.Duration;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** The program that the suite drives. clients/README.md describes its commands. */
final class Driver {
  /** It is mutable, so that the suite can change the very objects that a transaction was given. */
  static final class Account implements Assets {
    @JsonProperty("Stamp") long stamp;
    @JsonProperty("Purse") long purse;
    @JsonProperty("Stash") long stash;
    @JsonProperty("Bag") List<Long> bag;
    @JsonProperty("Worn") List<Long> worn;

    Account assign(Account from) {
      stamp = from.stamp;
      purse = from.purse;
      stash = from.stash;
      bag = from.bag;
      worn = from.worn;
      return this;
    }

    @Override
    public void assets(Tally tally) {
      tally.add("gold", purse + stash);
      Stream.of(bag, worn).filter(Objects::nonNull).flatMap(List::stream).forEach(item -> tally.add("item/" + item, 1));
    }
  }

  record Roster(int Number) {
  }

  record Inner(long Count, @JsonAnySetter @JsonAnyGetter Map<String, Object> unknown) {
  }

  record Sample(long Int, BigInteger Uint, double Float, String Text, boolean Flag, Instant Time, Duration Duration, byte[] Bytes,
      List<Long> List, Map<String, Long> Map, Long Optional, Inner Inner) {
  }

  private final Map<Long, Session<Account>> sessions = new ConcurrentHashMap<>();
  private final Map<Long, Session<ObjectNode>> looseSessions = new ConcurrentHashMap<>();
  private final Map<Long, Snapshot<Account>> snapshots = new ConcurrentHashMap<>();
  private final Map<Long, BlockingQueue<JsonNode>> inboxes = new ConcurrentHashMap<>();
  private volatile Custody custody;
  private volatile Kind<Account> accounts;
  private volatile Kind<Account> veterans;
  private volatile Kind<Roster> roster;
  private volatile Kind<Sample> samples;
  private volatile Mailbox<Account> parcels;
  private volatile Mailbox<Roster> notes;

  public static void main(String[] args) throws IOException {
    Driver driver = new Driver();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      JsonNode command = Wire.JSON.readTree(line);
      if (command.has("in")) {
        driver.inboxes.getOrDefault(Wire.number(command, "in"), new LinkedBlockingQueue<>()).add(command);
      } else {
        driver.answer(command, () -> driver.start(command));
      }
    }
    Runtime.getRuntime().halt(0);
  }

  private static void say(JsonNode command, Map<String, ?> members) {
    Map<String, Object> line = new HashMap<>(members);
    line.put("id", Wire.number(command, "id"));
    System.out.writeBytes((Wire.JSON.writeValueAsString(line) + "\n").getBytes(StandardCharsets.UTF_8));
    System.out.flush();
  }

  /** Starts a command, and replies when it ends. */
  private CompletableFuture<?> answer(JsonNode command, Supplier<CompletableFuture<?>> work) {
    return CompletableFuture.completedFuture(command).thenCompose(c -> work.get()).whenComplete((reply, failure) -> {
      if (failure != null) {
        String code = Objects.toString(CustodyException.codeOf(failure), "thrown");
        say(command, Map.of("error", code, "message", failure.toString()));
      } else if (!Wire.flag(command, "detach")) {
        say(command, reply instanceof Reply r ? r.members : Map.of());
      }
    });
  }

  private record Reply(Map<String, ?> members) {
    static Reply value(Account value) {
      return new Reply(Map.of("value", value));
    }
  }

  private static Account value(JsonNode command) {
    return command.has("value") ? Wire.JSON.treeToValue(command.get("value"), Account.class) : new Account();
  }

  private CompletableFuture<?> start(JsonNode c) {
    long id = Wire.number(c, "id");
    String record = Wire.text(c, "record");
    Kind<Account> kind = "veteran".equals(Wire.text(c, "kind")) ? veterans : accounts;
    Session<Account> session = sessions.get(Wire.number(c, "session"));
    Session<ObjectNode> loose = looseSessions.get(Wire.number(c, "session"));
    return switch (Wire.text(c, "op")) {
      case "connect" -> connect(c);
      case "close" -> custody.closeAsync();
      case "create" -> kind.create(record, value(c));
      case "get" -> kind.get(record).thenApply(snapshot -> {
        if (Wire.flag(c, "keep")) {
          snapshots.put(id, snapshot);
        }
        return Reply.value(snapshot.value());
      });
      case "put" -> kind.put(snapshots.get(Wire.number(c, "snapshot")), value(c));
      case "list" -> roster.list().thenApply(all -> new Reply(Map.of("values", all.stream().map(Snapshot::value).toList())));
      case "letters" -> "roster".equals(Wire.text(c, "kind")) ? letters(notes, record) : letters(parcels, record);
      case "claim" -> claim(c, kind);
      case "view" -> CompletableFuture.completedFuture(Reply.value(session.value()));
      case "update" -> session.update(account -> {
        if (account.stamp != Wire.number(c, "stamp")) {
          throw new IllegalStateException("the stamp is " + account.stamp);
        }
        return account.assign(value(c));
      });
      case "declare" -> custody.kind("loose", ObjectNode.class).declare(Wire.text(c, "json"));
      case "hold" -> custody.kind("loose", ObjectNode.class).claim(record).thenAccept(held -> looseSessions.put(id, held));
      case "assign" -> loose.update(value -> c.has("json")
          ? value.set(Wire.text(c, "field"), Wire.JSON.readTree(Wire.text(c, "json"))) : value.without(Wire.text(c, "field")));
      case "save" -> (loose == null ? session : loose).save();
      case "release" -> (loose == null ? session : loose).release();
      case "tx" -> transact(c);
      case "copy" -> copy(record);
      default -> throw new IllegalArgumentException(c.toString());
    };
  }

  private CompletableFuture<?> connect(JsonNode c) {
    Options options = new Options(Wire.list(c, "urls", JsonNode::asString), Wire.text(c, "token")).name(Wire.text(c, "name"))
        .onError(failure -> System.err.println(failure));
    Map.<String, Consumer<Duration>>of("leaseMs", options::lease, "autosaveMs", options::autosave, "graceMs", options::grace,
        "patienceMs", options::patience).forEach((name, set) -> {
          if (Wire.number(c, name) > 0) {
            set.accept(Duration.ofMillis(Wire.number(c, name)));
          }
        });
    if (c.has("ca")) {
      options.trust(Path.of(Wire.text(c, "ca")));
    }
    return Custody.connect(options).thenAccept(connected -> {
      custody = connected;
      accounts = custody.kind("account", Account.class);
      veterans = custody.kind("veteran", Account.class, old -> old.set("Purse", old.remove("Gold")));
      roster = custody.kind("roster", Roster.class);
      samples = custody.kind("sample", Sample.class);
      parcels = accounts.mailbox("parcels", Account.class);
      notes = roster.mailbox("notes", Roster.class);
    });
  }

  private static <L> CompletableFuture<Reply> letters(Mailbox<L> mailbox, String record) {
    return mailbox.list(record).thenApply(all ->
        new Reply(Map.of("ids", all.stream().map(Letter::id).toList(), "values", all.stream().map(Letter::value).toList())));
  }

  private CompletableFuture<Reply> claim(JsonNode c, Kind<Account> kind) {
    Claim<Account> options = new Claim<Account>().onWanted(session -> say(c, Map.of("event", "wanted"))).onMail(session -> {
      say(c, Map.of("event", "mail"));
      return CompletableFuture.runAsync(() -> say(c, Map.of("event", "mail done")),
          CompletableFuture.delayedExecutor(20, TimeUnit.MILLISECONDS));
    });
    if (!Wire.flag(c, "wait")) {
      options.withoutHandoff();
    }
    if (c.has("value")) {
      options.orCreate(value(c));
    }
    return kind.claim(Wire.text(c, "record"), options).thenApply(session -> {
      sessions.put(Wire.number(c, "id"), session);
      session.ended().thenAccept(code -> say(c, Map.of("event", "ended", "error", code.toString())));
      return Reply.value(session.value());
    });
  }

  private CompletableFuture<?> copy(String record) {
    return samples.get(record).thenCompose(read -> samples.create(record + " copy", read.value())).thenCompose(copy -> {
      if (copy.value().Inner == null) {
        return CompletableFuture.completedFuture(null);
      }
      return samples.claim(record).thenCompose(session -> CompletableFuture.allOf(session.update(s -> new Sample(s.Int, s.Uint, s.Float,
          s.Text, s.Flag, s.Time, s.Duration, s.Bytes, s.List, s.Map, s.Optional, new Inner(s.Inner.Count + 1, s.Inner.unknown))),
          session.release()));
    });
  }

  private CompletableFuture<Reply> transact(JsonNode c) {
    BlockingQueue<JsonNode> inbox = new LinkedBlockingQueue<>();
    inboxes.put(Wire.number(c, "id"), inbox);
    List<Session<Account>> members = Wire.list(c, "sessions", number -> sessions.get(number.asLong()));
    TxFunction<Long> function = tx -> run(c, tx, inbox);
    String key = Wire.text(c, "key");
    return (key.isEmpty() ? custody.tx(members, function) : custody.once(key, key, Long.class, members, function))
        .whenComplete((result, failure) -> {
          inboxes.remove(Wire.number(c, "id"));
          inbox.add(Wire.object().put("op", "throw")); // ends a function that outlives its transaction
        }).thenApply(result -> new Reply(Map.of("result", result)));
  }

  private long run(JsonNode start, Tx tx, BlockingQueue<JsonNode> inbox) throws InterruptedException {
    say(start, Map.of("event", "run"));
    Map<Long, Account> objects = new HashMap<>();
    RuntimeException last = new IllegalStateException("no command has failed");
    while (true) {
      JsonNode c = inbox.take();
      if ("return".equals(Wire.text(c, "op"))) {
        return Wire.number(c, "result");
      }
      if ("throw".equals(Wire.text(c, "op"))) {
        throw Wire.flag(c, "code") ? last : new IllegalStateException("thrown");
      }
      try {
        Tx.await(answer(c, () -> inside(c, tx, objects)));
      } catch (RuntimeException e) {
        last = e;
      }
    }
  }

  private CompletableFuture<?> inside(JsonNode c, Tx tx, Map<Long, Account> objects) {
    long id = Wire.number(c, "id");
    String record = Wire.text(c, "record");
    Reply reply = null;
    switch (Wire.text(c, "op")) {
      case "edit" -> {
        Account account = (c.has("session") ? tx.edit(sessions.get(Wire.number(c, "session"))) : tx.edit(accounts, record)).get();
        objects.put(id, Wire.flag(c, "detach") ? account.assign(value(c)) : account);
        reply = Reply.value(account);
      }
      case "add" -> objects.put(id, tx.create(accounts, record, value(c)).get());
      case "set" -> objects.get(Wire.number(c, "of")).assign(value(c));
      case "send" -> tx.send(parcels, record, value(c));
      case "take" -> reply = Reply.value(tx.take(parcels.list(record).join().stream().filter(l -> l.id().equals(Wire.text(c, "letter")))
          .findAny().orElseThrow(() -> new CustodyException(Code.NOT_FOUND, "there is no such letter"))));
      case "mint" -> {
        long amount = Wire.number(c, "amount");
        if (amount < 0) {
          tx.burn("gold", -amount, "test");
        } else {
          tx.mint("gold", amount, "test");
        }
      }
      default -> {
        return start(c);
      }
    }
    return CompletableFuture.completedFuture(reply);
  }
}
