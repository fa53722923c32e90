package dev.custody;

import java.util.HashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.node.ObjectNode;

/** What a value holds, by asset. */
public final class Tally {
  final Map<String, Long> amounts = new HashMap<>();

  private Tally() {
  }

  static Tally of(@Nullable Object value) {
    Tally tally = new Tally();
    if (value instanceof Assets holder) {
      holder.assets(tally);
    }
    return tally;
  }

  /** Counts an amount of an asset. Name a stack by its kind, and a unique item by its ID. */
  public void add(String asset, long amount) {
    try {
      amounts.merge(asset, amount, Math::addExact);
    } catch (ArithmeticException e) {
      throw new CustodyException(Code.INVALID, "a value holds more " + asset + " than 64 bits can count", e);
    }
  }

  /** Lists in a message the amounts that another tally does not share. */
  void list(ObjectNode message, String field, Tally except) {
    amounts.forEach((asset, amount) -> {
      if (!amount.equals(except.amounts.get(asset))) {
        message.withObjectProperty(field).put(asset, amount);
      }
    });
  }
}
