package dev.custody;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.fasterxml.jackson.annotation.JsonSetter;
import java.time.Duration;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;
import tools.jackson.databind.node.ObjectNode;
import tools.jackson.databind.util.RawValue;

/** What only the JVM can get wrong. TestJVM in the Go suite starts the server, and declares the indexes of "hero". */
@EnabledIfEnvironmentVariable(named = "CUSTODY_URL", matches = ".+")
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
final class ClientTest {
  record Item(String name) {
  }

  record Player(long gold, double x, List<Item> bag) {
    Player earn(long amount) {
      return new Player(gold + amount, x, bag);
    }
  }

  record Hero(String name, long gold) {
  }

  private final String kind = "player-" + UUID.randomUUID();
  private final BlockingQueue<Runnable> mainThread = new LinkedBlockingQueue<>();
  private final List<Custody> clients = new ArrayList<>();
  private final CountDownLatch gate = new CountDownLatch(1);
  private Custody custody;
  private Kind<Player> players;

  private void connect(UnaryOperator<Options> adjust) {
    Options options = new Options(System.getenv("CUSTODY_URL"), System.getenv("CUSTODY_TOKEN"))
        .autosave(Duration.ofHours(1)).lease(Duration.ofMinutes(1)).grace(Duration.ofMinutes(1)).onError(failure -> { });
    custody = Custody.connect(adjust.apply(options)).join();
    clients.add(custody);
    players = custody.kind(kind, Player.class);
  }

  @BeforeEach
  void connect() {
    connect(options -> options);
  }

  @AfterEach
  void close() {
    gate.countDown();
    clients.forEach(Custody::close);
  }

  private Session<Player> claim(String id) {
    return players.claimOrCreate(id, new Player(0, 0, List.of())).join();
  }

  private Player stored(String id) {
    return players.get(id).join().value();
  }

  /** Starts a transaction that adds 1 gold once the gate opens. */
  private CompletableFuture<Object> gated(Session<Player> session) {
    CompletableFuture<Void> running = new CompletableFuture<>();
    CompletableFuture<Object> outcome = custody.tx(List.of(session), tx -> {
      tx.edit(session).update(p -> p.earn(1));
      running.complete(null);
      gate.await();
      return null;
    });
    running.join();
    return outcome;
  }

  private void runMainThreadUntil(CompletableFuture<?> end) throws InterruptedException {
    end.whenComplete((result, failure) -> mainThread.add(() -> { }));
    while (!end.isDone()) {
      mainThread.take().run();
    }
  }

  private static void fails(Code code, CompletableFuture<?> call) {
    assertEquals(code, CustodyException.codeOf(assertThrows(CompletionException.class, call::join)));
  }

  @Test
  void callsKeepTheirOrderAcrossTransactions() {
    Session<Player> ada = claim("ada");
    gated(ada);
    for (int i = 1; i <= 200; i++) {
      long expected = i;
      UnaryOperator<Player> step = p -> p.earn(p.gold == expected ? 1 : 1000);
      if (i % 50 == 0) {
        custody.tx(List.of(ada), tx -> {
          tx.edit(ada).update(step);
          return null;
        });
      } else {
        ada.update(step);
      }
    }
    CompletableFuture<Void> saved = ada.save();
    gate.countDown();
    saved.join();
    assertEquals(201, stored("ada").gold);
  }

  @Test
  void threadsLoseNoUpdateAndOpposedTradesDoNotDeadlock() {
    connect(options -> options.autosave(Duration.ofMillis(5)));
    List<Session<Player>> both = List.of(claim("ada"), claim("bob"));
    Field<Player, Long> gold = players.field("gold", long.class);
    CompletableFuture.allOf(IntStream.range(0, 4).mapToObj(thread -> CompletableFuture.runAsync(() -> {
      Session<Player> from = both.get(thread % 2);
      Session<Player> to = both.get(1 - thread % 2);
      for (int i = 0; i < 500; i++) {
        from.update(gold, amount -> amount + 1);
        if (i % 100 == 0) {
          custody.tx(List.of(from, to), tx -> {
            tx.edit(from).update(p -> p.earn(-7));
            tx.edit(to).update(p -> p.earn(7));
            return null;
          }).join();
        }
      }
    }, task -> new Thread(task).start())).toArray(CompletableFuture<?>[]::new)).join();
    both.forEach(session -> session.release().join());
    assertEquals(List.of(1000L, 1000L), List.of(stored("ada").gold, stored("bob").gold));
  }

  @Test
  void theGamesCodeRunsOnItsMainThread() throws InterruptedException {
    Kind<Player> elsewhere = players;
    connect(options -> options.callbacks(mainThread::add));
    List<Thread> threads = new CopyOnWriteArrayList<>();
    Runnable note = () -> threads.add(Thread.currentThread());
    CompletableFuture<Void> mailed = new CompletableFuture<>();
    Session<Player> ada = players.claim("ada", new Claim<Player>().orCreate(new Player(0, 0, List.of()))
        .onMail(session -> mailed.complete(null) ? CompletableFuture.runAsync(note, Runnable::run) : null)
        .onWanted(session -> session.update(p -> {
          note.run();
          return p.earn(100);
        }))).join();
    gated(ada).thenRun(note);
    CompletableFuture<Void> updated = ada.update(p -> {
      note.run();
      return p.earn(10);
    });
    assertFalse(updated.isDone());
    gate.countDown();
    runMainThreadUntil(updated);
    elsewhere.mailbox("gifts", Item.class).send("ada", new Item("sword")).join();
    runMainThreadUntil(mailed);
    CompletableFuture<Session<Player>> moved = elsewhere.claim("ada");
    runMainThreadUntil(ada.ended().thenRun(note));
    assertEquals(111, moved.join().value().gold);
    assertEquals(Collections.nCopies(5, Thread.currentThread()), threads);
  }

  @Test
  void oneTickMakesEveryWaitingUpdate() throws InterruptedException {
    connect(options -> options.callbacks(mainThread::add));
    Session<Player> ada = claim("ada");
    gated(ada);
    for (int i = 0; i < 20; i++) {
      ada.update(p -> p.earn(1));
      ada.save();
    }
    gate.countDown();
    while (ada.value().gold < 2) {
      mainThread.take().run();
    }
    assertEquals(21, ada.value().gold);
    assertTrue(ada.update(p -> p.earn(1)).isDone());
  }

  @Test
  void theMainThreadMayJoinASessionsEnd() {
    connect(options -> options.callbacks(mainThread::add));
    Session<Player> ada = claim("ada");
    ada.release();
    assertEquals(Code.RELEASED, ada.ended().join());
  }

  @Test
  void aBusyCommonPoolHoldsUpNoCall() {
    connect(options -> options.patience(Duration.ofSeconds(20)));
    for (int i = 0; i < ForkJoinPool.getCommonPoolParallelism(); i++) {
      ForkJoinPool.commonPool().submit(() -> gate.await(1, TimeUnit.HOURS));
    }
    claim("ada").release().join();
  }

  @Test
  void aTransactionCarriesAndFencesTheSessionsThatItDoesNotEdit() {
    Session<Player> ada = claim("ada");
    ada.update(p -> p.earn(5));
    custody.tx(List.of(ada), tx -> tx.create(players, "first", ada.value())).join();
    assertEquals(5, stored("ada").gold);
    ada.release();
    fails(Code.RELEASED, custody.tx(List.of(ada), tx -> tx.create(players, "second", ada.value())));
    fails(Code.NOT_FOUND, players.get("second"));
  }

  @Test
  void aResultThatIsStillToComeIsRefused() {
    Session<Player> ada = claim("ada");
    fails(Code.INVALID, custody.tx(List.of(ada), tx -> {
      tx.edit(ada).update(p -> p.earn(-1));
      List<Item> bag = tx.edit(ada).get().bag;
      return new CompletableFuture<Item>().thenAccept(bag::add);
    }));
    assertEquals(0, ada.value().gold);
  }

  @Test
  void closingOnTheMainThreadMakesWaitingUpdates() {
    Kind<Player> elsewhere = players;
    connect(options -> options.callbacks(mainThread::add));
    Session<Player> ada = claim("ada");
    gated(ada);
    ada.update(p -> p.earn(10));
    gate.countDown();
    custody.close();
    assertEquals(11, elsewhere.get("ada").join().value().gold);
    fails(Code.INVALID, players.claim("ada"));
  }

  @Test
  void aCanceledCallHasNoEffect() {
    Session<Player> ada = claim("ada");
    CompletableFuture<Object> trade = gated(ada);
    assertTrue(ada.update(p -> p.earn(10)).cancel(false));
    assertTrue(trade.cancel(false));
    ada.update(p -> p.earn(100)).join();
    gate.countDown();
    CompletableFuture<Void> released = ada.release();
    assertFalse(released.cancel(false));
    released.join();
    assertEquals(100, stored("ada").gold);
  }

  @Test
  void aMisuseThatTheFunctionIgnoresFailsItsTransaction() {
    Session<Player> ada = claim("ada");
    List<Consumer<Draft<Player>>> misuses = List.of(
        draft -> ada.update(p -> p.earn(10)),
        draft -> CompletableFuture.runAsync(draft::delete, task -> new Thread(task).start()).exceptionally(failure -> null).join());
    for (Consumer<Draft<Player>> misuse : misuses) {
      fails(Code.INVALID, custody.tx(List.of(ada), tx -> {
        tx.edit(ada).update(p -> p.earn(1));
        misuse.accept(tx.edit(ada));
        return null;
      }));
    }
    assertEquals(0, ada.value().gold);
  }

  @Test
  void anUpdateInsideAnUpdateChangesNothing() {
    Session<Player> ada = claim("ada");
    fails(Code.INVALID, ada.update(p -> {
      ada.update(inner -> inner.earn(100));
      return p.earn(10);
    }));
    ada.update(p -> p.earn(1)).join();
    assertEquals(1, ada.value().gold);
  }

  @Test
  void aValueThatTheGameKeepsIsACopy() {
    Session<Player> ada = claim("ada");
    Player kept = ada.value();
    kept.bag.add(new Item("ore"));
    assertEquals(List.of(), ada.value().bag);
    ada.update(p -> kept).join();
    kept.bag.clear();
    ada.save().join();
    assertEquals(List.of(new Item("ore")), stored("ada").bag);
  }

  @Test
  void whatCannotBeStoredIsRefusedAtOnce() {
    Session<Player> ada = claim("ada");
    fails(Code.INVALID, ada.update(players.field("x", double.class), x -> Double.NaN));
    fails(Code.INVALID, ada.update(p -> new Player(1, 0, List.of(new Item("\ud83d")))));
    fails(Code.INVALID, ada.update(p -> null));
    fails(Code.INVALID, players.create("\ud83d", ada.value()));
    assertThrows(CustodyException.class, () -> players.field("Gold", long.class));
    assertThrows(CustodyException.class, () -> players.field("gold", String.class));
    assertEquals(new Player(0, 0, List.of()), ada.value());
  }

  record Porter(int capacity, List<Item> bag, String title) {
    Porter {
      if (bag.size() > capacity) {
        throw new IllegalArgumentException("the bag is too full");
      }
    }
  }

  @Test
  void aFieldUpdateThatTheConstructorRefusesChangesNothing() {
    custody.kind(kind, ObjectNode.class).create("ada", (ObjectNode) Wire.JSON.readTree("{\"capacity\":2,\"bag\":[]}")).join();
    Kind<Porter> porters = custody.kind(kind, Porter.class);
    Field<Porter, Integer> capacity = porters.field("capacity", int.class);
    Session<Porter> ada = porters.claim("ada").join();
    assertTrue(capacity.creator.accepts(ada.hold::part, new HashMap<>()), "it needs no decoding of the whole");
    ada.update(capacity, n -> 0).join();
    ada.update(p -> new Porter(3, List.of(new Item("axe"), new Item("ore")), "")).join();
    fails(Code.INVALID, ada.update(capacity, n -> 1));
    ada.update(capacity, n -> 2).join();
    ada.release().join();
    assertEquals(2, porters.get("ada").join().value().capacity);
  }

  static final class Purse {
    private int coins;

    @JsonSetter
    public void setCoins(int coins) {
      this.coins = Objects.checkIndex(coins, 100);
    }
  }

  @Test
  void aFieldUpdateThatTheSetterRefusesChangesNothing() {
    Kind<Purse> purses = custody.kind(kind, Purse.class);
    Session<Purse> ada = purses.claimOrCreate("ada", new Purse()).join();
    ada.update(purses.field("coins", int.class), n -> 99).join();
    fails(Code.INVALID, ada.update(purses.field("coins", int.class), n -> 100));
    assertEquals(99, ada.value().coins);
  }

  @Test
  void anUnknownMemberIsNeverDropped() {
    Kind<ObjectNode> newer = custody.kind(kind, ObjectNode.class);
    newer.create("ada", (ObjectNode) Wire.JSON.readTree("{\"title\":{\"of\":[1]},\"gold\":1,\"x\":0,\"bag\":[],\"zeal\":2}")).join();
    newer.create("bob", (ObjectNode) Wire.JSON.readTree("{\"bag\":[{\"name\":\"sword\",\"enchant\":7}]}")).join();
    players.put(players.get("ada").join(), new Player(2, 0, List.of())).join();
    assertEquals("{\"of\":[1]}", newer.get("ada").join().value().get("title").toString());
    fails(Code.SCHEMA, players.claim("bob"));
    assertNull(newer.get("bob").join().holder());
  }

  static final class Plain {
    private final List<String> titles = new ArrayList<>();
    private int level;
    private transient Thread connection;
  }

  @Test
  void aPlainClassKeepsItsPrivateAndFinalFields() {
    Kind<Plain> plain = custody.kind(kind, Plain.class);
    Plain ada = new Plain();
    ada.titles.add("Dame");
    ada.level = 3;
    ada.connection = Thread.currentThread();
    plain.create("ada", ada).join();
    Plain read = plain.get("ada").join().value();
    assertEquals(List.of("Dame"), read.titles);
    assertEquals(3, read.level);
    assertNull(read.connection);
  }

  @Test
  void indexes() {
    Kind<Hero> heroes = custody.kind("hero", Hero.class);
    heroes.create("1", new Hero("Ada", 5)).join();
    Session<Hero> bob = heroes.claimOrCreate("2", new Hero("Bob", 9)).join();
    fails(Code.INVALID, bob.update(h -> new Hero("Ada", 9)));
    fails(Code.EXISTS, custody.tx(List.of(bob), tx -> {
      tx.edit(bob).set(new Hero("Ada", 9));
      return null;
    }));
    assertEquals("2", heroes.index("name").get("Bob").join().id());
    Index<Hero> richest = heroes.index("gold");
    Page<Snapshot<Hero>> first = richest.find(new Query().descending(), null, 1).join();
    assertEquals("Bob", first.items().get(0).value().name);
    assertEquals("Ada", richest.find(new Query().descending(), first.next(), 1).join().items().get(0).value().name);
    assertEquals(1, richest.count(new Query().from(6)).join());
    assertEquals(2, richest.rank("1", new Query().descending()).join());
  }

  @Test
  void aDeclaredTypeBinds() {
    String solvent = "{\"properties\": {\"gold\": {\"minimum\": 0}}}";
    Session<Player> ada = claim("ada");
    Mailbox<Long> gifts = players.mailbox("gifts", Long.class);
    players.declare(solvent).join();
    gifts.declare("{\"maximum\": 5}").join();
    fails(Code.SCHEMA, ada.update(players.field("gold", long.class), gold -> -1L));
    fails(Code.SCHEMA, players.create("bob", ada.value().earn(-1)));
    fails(Code.SCHEMA, gifts.send("ada", 6L));
    fails(Code.INVALID, players.declare("{"));
    ada.release().join();

    Kind<Player> indebted = custody.kind(kind, Player.class, old -> old.put("gold", -1));
    indebted.declare(solvent).join();
    fails(Code.SCHEMA, indebted.claim("ada"));
    assertNull(players.get("ada").join().holder());
  }

  @Test
  void unknownPartsCountTowardsTheLimits() {
    ObjectNode wide = Wire.object().put("gold", 0).put("long", "a".repeat(1 << 20));
    IntStream.range(0, 253).forEach(n -> wide.put("n" + n, n));
    custody.kind(kind, ObjectNode.class).create("ada", wide).join();
    Session<Player> ada = players.claim("ada").join();
    fails(Code.INVALID, ada.update(p -> new Player(0, 0, List.of(new Item("a".repeat(15 << 20))))));
    ada.update(p -> new Player(0, 0, List.of())).join();
    fails(Code.INVALID, ada.update(players.field("x", double.class), x -> 1.0));
    ada.release().join();
    assertEquals(List.of(), stored("ada").bag);
  }

  @Test
  void whatNoRecordMayHaveIsRefused() {
    Session<ObjectNode> ada = custody.kind(kind, ObjectNode.class).claimOrCreate("ada", Wire.object()).join();
    for (String name : List.of("", "a\0", "é".repeat(65))) {
      fails(Code.INVALID, ada.update(all -> all.put(name, 1)));
    }
    fails(Code.INVALID, ada.update(all -> all.putRawValue("twice", new RawValue("{\"a\":1,\"a\":1}"))));
    fails(Code.INVALID, ada.update(all -> all.set("deep", Wire.JSON.readTree("[".repeat(65) + "]".repeat(65)))));
    ada.update(all -> all.set("é".repeat(64), Wire.JSON.readTree("[".repeat(64) + "]".repeat(64)))).join();
    ada.release().join();
  }

  @Test
  void aRecordIsSplitWhereItsMembersEnd() {
    Kind<ObjectNode> loose = custody.kind(kind, ObjectNode.class);
    ObjectNode awkward = Wire.object().put("a \"b\": {c},", "}\\").put("gold", 1).set("bag", Wire.JSON.readTree("[{\"]\":[]},{}]"));
    Session<ObjectNode> ada = loose.claimOrCreate("ada", awkward).join();
    ada.update(all -> all.put("gold", 10));
    ada.release().join();
    assertEquals(awkward.put("gold", 10), loose.get("ada").join().value());
  }

  @Test
  void erasureAndTheLog() {
    Instant since = Instant.now().minusSeconds(3600);
    List<Session<Player>> both = List.of(claim("ada"), claim("bob"));
    custody.tx(both, tx -> {
      both.forEach(session -> tx.edit(session).update(p -> p.earn(1)));
      return null;
    }).join();
    assertTrue(custody.log(since, null, null, 1000).join().items().stream().anyMatch(commit -> commit.contains(kind)));
    assertEquals(List.of(), custody.log(since, since.plusSeconds(1), null, 1000).join().items());
    players.erase("ada").join();
    assertEquals(Code.HANDED_OFF, both.get(0).ended().join());
    fails(Code.NOT_FOUND, players.get("ada"));
    fails(Code.NOT_FOUND, players.getAt("ada", Instant.now()));
  }

  @Test
  void aHostThatJavaCannotReachIsNamed() {
    assertEquals(Code.CONFIGURATION, assertThrows(CustodyException.class, () -> new Options("http://custody_1:7480", "token")).code());
  }

  @Test
  void historyAndDeletion() {
    Snapshot<Player> ada = players.create("ada", new Player(5, 0, List.of())).join();
    Point point = players.history("ada").join().get(0);
    assertEquals(ada.version(), point.version());
    assertEquals(5, players.getAt("ada", point.at()).join().gold);
    Snapshot<Player> later = players.put(ada, ada.value().earn(1)).join();
    fails(Code.CONFLICT, players.delete(ada));
    players.delete(later).join();
    fails(Code.NOT_FOUND, players.get("ada"));
  }
}
