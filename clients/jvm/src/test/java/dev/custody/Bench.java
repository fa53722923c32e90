package dev.custody;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import tools.jackson.databind.JsonNode;

/** The program that the benchmark drives. clients/README.md describes its commands. */
final class Bench {
  record Position(String Zone, double X, double Y, double Z) {
  }

  record Item(long ID, long Count, String Template, int Slot, int Durability, boolean Bound) {
  }

  record Progress(String Key, int Stage, long Points, long UpdatedAtMs, boolean Done) {
  }

  record Friend(long ID, String Name, String Note) {
  }

  record Hero(String Name, long Gold, Position Position, Item[] Bag, List<Item> Equipment, List<Item> Bank, List<Item> Materials,
      List<Progress> Quests, List<Progress> Skills, List<Progress> Achievements, List<Progress> Reputation, List<Friend> Friends) {
    Hero earn() {
      return new Hero(Name, Gold + 1, Position, Bag, Equipment, Bank, Materials, Quests, Skills, Achievements, Reputation, Friends);
    }
  }

  private Custody custody;
  private List<Session<Hero>> sessions;
  private Field<Hero, Long> gold;
  private Field<Hero, Item[]> bag;
  private BenchFeatures features;

  public static void main(String[] args) throws IOException {
    Bench bench = new Bench();
    BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      JsonNode command = Wire.JSON.readTree(line);
      long result = bench.answer(command, Wire.text(command, "op"), (int) Wire.number(command, "amount"));
      System.out.println(Wire.object().put("id", Wire.number(command, "id")).put("result", result));
    }
  }

  private long answer(JsonNode command, String op, int amount) {
    if (op.equals("open")) {
      features = new BenchFeatures(custody, Wire.text(command, "kind"));
    } else if (features != null) {
      return features.answer(op, Wire.text(command, "record"), amount, Wire.number(command, "stamp"));
    } else {
      obey(command, amount);
    }
    return 0;
  }

  private void obey(JsonNode command, int amount) {
    switch (Wire.text(command, "op")) {
      case "connect" -> {
        custody = Custody.connect(new Options(Wire.list(command, "urls", JsonNode::asString), Wire.text(command, "token"))
            .lease(Duration.ofHours(1)).autosave(Duration.ofHours(1))).join();
        Kind<Hero> kind = custody.kind(Wire.text(command, "kind"), Hero.class);
        gold = kind.field("Gold", long.class);
        bag = kind.field("Bag", Item[].class);
        sessions = IntStream.range(0, amount).mapToObj(i -> kind.claim(String.format(Locale.ROOT, "p%08d", i)).join()).toList();
      }
      case "update" -> IntStream.range(0, amount).forEach(i -> sessions.get(0).update(Hero::earn).join());
      case "field" -> IntStream.range(0, amount).forEach(i -> sessions.get(0).update(gold, coins -> coins + 1).join());
      case "save" -> CompletableFuture.allOf(sessions.stream().map(session -> save(session, amount)).toArray(CompletableFuture<?>[]::new)).join();
      case "close" -> custody.close();
      default -> throw new IllegalArgumentException(command.toString());
    }
  }

  private CompletableFuture<Void> save(Session<Hero> session, int times) {
    return times == 0 ? CompletableFuture.completedFuture(null) : session.update(bag, items -> {
      Item first = items[0];
      items[0] = new Item(first.ID, first.Count + 1, first.Template, first.Slot, first.Durability, first.Bound);
      return items;
    }).thenCompose(updated -> session.save()).thenCompose(saved -> save(session, times - 1));
  }
}
