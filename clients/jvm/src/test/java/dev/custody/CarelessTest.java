package dev.custody;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.fasterxml.jackson.annotation.JsonIgnore;
import com.fasterxml.jackson.annotation.JsonSubTypes;
import com.fasterxml.jackson.annotation.JsonTypeInfo;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;
import java.util.Random;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.condition.EnabledIfEnvironmentVariable;

/** Ordinary classes and ordinary mistakes. */
@EnabledIfEnvironmentVariable(named = "CUSTODY_URL", matches = ".+")
@Timeout(value = 120, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
final class CarelessTest {
  static class Item {
    String name = "";
  }

  static final class Cursed extends Item {
  }

  @JsonTypeInfo(use = JsonTypeInfo.Id.NAME)
  @JsonSubTypes(@JsonSubTypes.Type(Cat.class))
  abstract static class Pet {
  }

  static final class Cat extends Pet {
  }

  record Purse(int coins) {
    public boolean isEmpty() {
      return coins == 0;
    }
  }

  static class Player {
    List<Item> bag = new ArrayList<>();
    Cursed curse = new Cursed();
    Pet pet = new Cat();
    Purse purse = new Purse(1);
    private int strength;
    private int cache;

    public int getStrength() {
      return strength + 10;
    }

    public void setStrength(int base) {
      strength = Math.min(base, 3);
    }

    @JsonIgnore
    public int getCache() {
      return cache;
    }
  }

  static final class Admin extends Player {
    int rank = 1;
  }

  /** A game that never closes its client. */
  static final class Leaver {
    public static void main(String[] args) {
      Session<Purse> ada = connect().kind(args[0], Purse.class).claimOrCreate("ada", new Purse(0)).join();
      ada.update(purse -> new Purse(7)).join();
    }
  }

  private final Custody custody = connect();
  private final String kind = "careless-" + UUID.randomUUID();
  private final Kind<Player> players = custody.kind(kind, Player.class);

  private static Custody connect() {
    return Custody.connect(new Options(System.getenv("CUSTODY_URL"), System.getenv("CUSTODY_TOKEN")).onError(failure -> { })).join();
  }

  private static void assertInvalid(CompletableFuture<?> call) {
    assertEquals(Code.INVALID, CustodyException.codeOf(assertThrows(CompletionException.class, call::join)));
  }

  @AfterEach
  void close() {
    custody.close();
  }

  @Test
  void anUndeclaredSubclassIsRefused() {
    assertInvalid(players.create("root", new Admin()));
    Session<Player> ada = players.claimOrCreate("ada", new Player()).join();
    assertInvalid(ada.update(p -> {
      p.bag.add(new Cursed());
      return p;
    }));
    assertInvalid(players.mailbox("gifts", Item.class).send("ada", new Cursed()));
    assertEquals(List.of(), ada.value().bag);
    assertInstanceOf(Cat.class, ada.value().pet);
  }

  @Test
  void aClassWhoseStateIsOutOfReachIsRefused() {
    record Flags(BitSet seen, Random luck) {
    }

    Kind<Flags> flags = custody.kind(kind, Flags.class);
    flags.create("none", new Flags(null, null)).join();
    assertInvalid(flags.create("seen", new Flags(BitSet.valueOf(new long[] {5}), null)));
    assertInvalid(flags.create("luck", new Flags(null, new Random(1))));
  }

  @Test
  void gettersAndSettersChangeNothing() {
    Session<Player> ada = players.claimOrCreate("ada", new Player()).join();
    ada.update(p -> {
      p.strength = 5;
      p.cache = 5;
      return p;
    }).join();
    ada.release().join();
    Player stored = players.get("ada").join().value();
    assertEquals(List.of(5, 0, 1), List.of(stored.strength, stored.cache, stored.purse.coins()));
  }

  @Test
  void anExitWithoutClosingSaves() throws Exception {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    Process game = new ProcessBuilder(java, "-XX:TieredStopAtLevel=1", "-cp", System.getProperty("java.class.path"), Leaver.class.getName(), kind)
        .redirectErrorStream(true).start();
    String printed = new String(game.getInputStream().readAllBytes());
    assertEquals(0, game.waitFor(), printed);
    assertEquals(new Purse(7), custody.kind(kind, Purse.class).get("ada").join().value());
  }
}
