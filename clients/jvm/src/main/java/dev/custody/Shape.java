package dev.custody;

import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.text.Normalizer;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/** What {@link Rules} ask of one value. custody.proto defines each field. */
record Shape(String expected, int when, List<String> sorts, List<Integer> all, List<Integer> any,
    @Nullable BigDecimal least, @Nullable BigDecimal most, List<Integer> length, List<String> choices, List<TextState> states,
    Map<Integer, Integer> positions, int items, Map<String, Integer> fields, int others, int names, List<String> required,
    boolean exactNames, @Nullable KeyLimit key) {
  record TextState(boolean accepts, int[] moves) {
  }

  record KeyLimit(int bytes, boolean fold, int values) {
  }

  boolean fits(JsonNode value) {
    return switch (value.getNodeType()) {
      case NUMBER -> sorts.contains("integer") ? fitsInteger(value.decimalValue()) : is("number") && fitsFloat(value.decimalValue().doubleValue());
      case STRING -> is("string") && fitsText(value.stringValue());
      case ARRAY -> is("array") && counts(value.size());
      case OBJECT -> is("object") && counts(value.size());
      case BOOLEAN -> is(value.asString());
      default -> is("null");
    };
  }

  boolean fitsKey(JsonNode value, Map<Shape, Integer> keys) {
    if (key == null || value.isNull() || value.isContainer()) {
      return true;
    }
    String text = key.fold ? Normalizer.normalize(value.asString(), Normalizer.Form.NFKD).toLowerCase(Locale.ROOT) : value.asString();
    long bytes = text.getBytes(StandardCharsets.UTF_8).length + text.chars().filter(c -> c < 2).count();
    return keys.merge(this, 1, Integer::sum) <= key.values && bytes <= key.bytes;
  }

  private boolean is(String sort) {
    return sorts.isEmpty() || sorts.contains(sort);
  }

  private boolean counts(int count) {
    return length.isEmpty() || count >= length.get(0) && count <= length.get(1);
  }

  private boolean fitsInteger(BigDecimal number) {
    return (number.scale() <= 0 || number.stripTrailingZeros().scale() <= 0)
        && (least == null || number.compareTo(least) >= 0) && (most == null || number.compareTo(most) <= 0);
  }

  private boolean fitsFloat(double number) {
    return (least == null || number >= least.doubleValue()) && (most == null || number <= most.doubleValue());
  }

  private boolean fitsText(String text) {
    return counts(text.codePointCount(0, text.length())) && (choices.isEmpty() || choices.contains(text)) && (states.isEmpty() || accepts(text));
  }

  private boolean accepts(String text) {
    TextState state = states.get(0);
    for (int point : text.codePoints().toArray()) {
      int[] moves = state.moves;
      int move = 0;
      while (move < moves.length && (point < moves[move] || point > moves[move + 1])) {
        move += 3;
      }
      if (move == moves.length) {
        return false;
      }
      state = states.get(moves[move + 2]);
    }
    return state.accepts;
  }
}
