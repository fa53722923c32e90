package dev.custody;

import java.util.IdentityHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;

/** A kind's declared types and index limits, as the server compiles them. docs/protocol.md says how an update is checked against them. */
record Rules(String id, String kind, int schema, List<Shape> shapes, int root, List<String> required) {
  /** Where a value does not fit, and what it must be there. */
  private record Misfit(String path, String expected) {
    Misfit inside(String step) {
      return new Misfit(step + path, expected);
    }
  }

  /** Says why a part may not get a value, or be removed if that is null. */
  @Nullable String misfitOf(String name, @Nullable JsonNode value) {
    if (value == null) {
      return required.contains(name) ? "\"" + name + "\" must be present" : null;
    }
    Misfit misfit = root == 0 ? null : check(root, Wire.object().set(name, value), new IdentityHashMap<>(2));
    return misfit == null ? null : "\"" + misfit.path.replaceFirst("^\\.", "") + "\" must be " + misfit.expected;
  }

  /** {@code keys} counts the values that have come to each shape of an index. */
  private @Nullable Misfit check(int number, JsonNode value, Map<Shape, Integer> keys) {
    if (number == 0) {
      return null;
    }
    Shape shape = shapes.get(number);
    if (check(shape.when(), value, keys) != null) {
      return null;
    }
    if (!shape.fits(value) || !shape.fitsKey(value, keys)
        || !shape.any().isEmpty() && shape.any().stream().noneMatch(choice -> check(choice, value, keys) == null)) {
      return new Misfit("", shape.expected());
    }
    for (int other : shape.all()) {
      Misfit misfit = check(other, value, keys);
      if (misfit != null) {
        return misfit;
      }
    }
    for (int i = 0; value.isArray() && i < value.size(); i++) {
      Misfit misfit = check(shape.positions().getOrDefault(i, shape.items()), value.get(i), keys);
      if (misfit != null) {
        return misfit.inside("[" + i + "]");
      }
    }
    return value.isObject() ? checkMembers(shape, value, keys) : null;
  }

  private @Nullable Misfit checkMembers(Shape shape, JsonNode object, Map<Shape, Integer> keys) {
    for (String name : shape.required()) {
      if (!object.has(name)) {
        return new Misfit("." + name, "present");
      }
    }
    for (Map.Entry<String, JsonNode> member : object.properties()) {
      String name = member.getKey();
      Integer field = shape.fields().get(name);
      if (field == null && shape.exactNames()) {
        for (String spelling : shape.fields().keySet()) {
          if (fold(spelling).equals(fold(name))) {
            return new Misfit("." + name, "spelled \"" + spelling + "\"");
          }
        }
      }
      Misfit misnamed = shape.names() == 0 ? null : check(shape.names(), Wire.JSON.stringNode(name), keys);
      if (misnamed != null) {
        return new Misfit("." + name, "named by " + misnamed.expected);
      }
      Misfit misfit = check(field == null ? shape.others() : field, member.getValue(), keys);
      if (misfit != null) {
        return misfit.inside("." + name);
      }
    }
    return null;
  }

  private static String fold(String name) {
    return name.replace("_", "").replace("-", "").toLowerCase(Locale.ROOT);
  }
}
