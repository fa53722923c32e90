package dev.custody;

import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiFunction;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The commands of the benchmark's row clients-growth, which clients/README.md describes. */
final class BenchFeatures {
  record Cow(String ID, String Name, Instant Born, long Age) {
  }

  record Rancher(String Name, long Coins, Map<String, Cow> Barn) implements Assets {
    @Override
    public void assets(Tally tally) {
      tally.add("coins", Coins);
      Barn.values().forEach(cow -> tally.add("cow/" + cow.ID, 1));
    }

    long worth() {
      return Coins + Barn.values().stream().mapToLong(Cow::Age).sum();
    }

    Rancher earn(long coins) {
      return new Rancher(Name, Coins + coins, Barn);
    }

    Rancher age() {
      Barn.compute("stall 1", (stall, cow) -> new Cow(cow.ID, cow.Name, cow.Born, cow.Age + 1));
      return this;
    }
  }

  private final Custody custody;
  private final Kind<Rancher> kind;
  private final Mailbox<Cow> gifts;
  private final Field<Rancher, Long> coins;
  private Snapshot<Rancher> snapshot;
  private List<Session<Rancher>> sessions;
  private List<Letter<Cow>> letters;

  BenchFeatures(Custody custody, String name) {
    this.custody = custody;
    kind = custody.kind(name, Rancher.class);
    gifts = kind.mailbox("gifts", Cow.class);
    coins = kind.field("Coins", long.class);
  }

  long answer(String op, String prefix, int amount, long stamp) {
    String first = prefix + 0;
    String second = prefix + 1;
    Stream<Integer> times = IntStream.range(0, amount).boxed();
    return switch (op) {
      case "get" -> (snapshot = kind.get(first).join()).value().worth();
      case "create" -> done(kind.create(second, new Rancher(second, 0, snapshot.value().Barn)));
      case "put" -> done(kind.put(snapshot, snapshot.value().earn(1)));
      case "lookup" -> kind.index("name").get(second).join().value().worth();
      case "claim" -> (sessions = all(times.map(i -> kind.claim(prefix + i)))).stream().mapToLong(session -> session.value().worth()).sum();
      case "update" -> times.mapToLong(i -> done(sessions.get(0).update(rancher -> rancher.earn(1)))).sum();
      case "field" -> times.mapToLong(i -> done(sessions.get(0).update(coins, had -> had + 1))).sum();
      case "save" -> done(sessions.stream().map(session -> session.update(Rancher::age).thenCompose(updated -> session.save())));
      case "trade" -> done(custody.tx(sessions, this::trade));
      case "once" -> custody.once(prefix, "subsidy", Long.class, sessions.subList(0, 1), tx -> reward(tx, tx.edit(sessions.get(0)))).join();
      case "send" -> done(custody.tx(tx -> {
        times.forEach(i -> tx.send(gifts, first, snapshot.value().Barn.get("stall 1")));
        return null;
      }));
      case "letters" -> (letters = gifts.list(first).join()).stream().mapToLong(letter -> letter.value().Age).sum();
      case "take" -> custody.tx(sessions.subList(0, 1), tx -> letters.stream().mapToLong(letter -> tx.take(letter).Age).sum()).join();
      case "release" -> done(sessions.stream().map(Session::release));
      case "edit" -> done(custody.tx(tx -> reward(tx, tx.edit(kind, first))));
      case "history" -> kind.history(first).join().size();
      case "at" -> kind.getAt(first, Instant.ofEpochMilli(stamp)).join().worth();
      case "delete" -> done(kind.delete(kind.get(second).join()));
      case "erase" -> done(kind.erase(first));
      case "list" -> pages((after, limit) -> kind.page(prefix, after, limit));
      case "top" -> pages((after, limit) -> kind.index("coins").find(new Query().descending(), after, limit));
      case "count" -> kind.index("coins").count(new Query()).join();
      case "rank" -> kind.index("coins").rank(first, new Query().descending()).join();
      default -> throw new IllegalArgumentException(op);
    };
  }

  private long trade(Tx tx) {
    Draft<Rancher> seller = tx.edit(sessions.get(0));
    Draft<Rancher> buyer = tx.edit(sessions.get(1));
    buyer.get().Barn.put("yard", seller.get().Barn.remove("stall 0"));
    return reward(tx, seller);
  }

  private static long reward(Tx tx, Draft<Rancher> draft) {
    draft.update(rancher -> rancher.earn(5));
    tx.mint("coins", 5, "subsidy");
    return 5;
  }

  private static long pages(BiFunction<String, Integer, CompletableFuture<Page<Snapshot<Rancher>>>> read) {
    List<Snapshot<Rancher>> records = new ArrayList<>();
    String after = null;
    do {
      Page<Snapshot<Rancher>> page = read.apply(after, 100).join();
      records.addAll(page.items());
      after = page.next();
    } while (after != null);
    return records.stream().mapToLong(record -> record.value().worth()).sum();
  }

  private static <V> List<V> all(Stream<CompletableFuture<V>> calls) {
    return calls.toList().stream().map(CompletableFuture::join).toList();
  }

  private static long done(Stream<CompletableFuture<Void>> calls) {
    all(calls);
    return 0;
  }

  private static long done(CompletableFuture<?> call) {
    call.join();
    return 0;
  }
}
