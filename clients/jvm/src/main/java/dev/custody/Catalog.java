package dev.custody;

import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** The types that this process has declared, and the rules that its updates are held to. */
final class Catalog {
  private record Subject(String kind, String mailbox, int schema) {
  }

  private final Holder holder;
  private final Map<Subject, Rules> rules = new ConcurrentHashMap<>();
  private final Map<Subject, ObjectNode> declarations = new ConcurrentHashMap<>();

  Catalog(Holder holder) {
    this.holder = holder;
  }

  @Nullable Rules rulesOf(String kind, int schema) {
    return rules.get(new Subject(kind, "", schema));
  }

  List<String> ruleIds(int most) {
    return rules.values().stream().limit(most).map(Rules::id).toList();
  }

  void learn(JsonNode message) {
    if (message.isObject()) {
      Rules current = Wire.JSON.treeToValue(message, Rules.class);
      rules.put(new Subject(current.kind(), "", current.schema()), current);
    }
  }

  CompletableFuture<@Nullable Void> declare(String kind, String mailbox, int schema, String jsonSchema) {
    ObjectNode request = Wire.object().put("holder", holder.handle).put("kind", kind).put("mailbox", mailbox)
        .put("schema", schema).put("jsonSchema", jsonSchema);
    return holder.read("Declare", request, reply -> {
      learn(reply.path("rules"));
      declarations.put(new Subject(kind, mailbox, schema), request);
      return null;
    });
  }

  /** A failover or a long silence can remove a declaration. */
  void declareAgain() {
    declarations.values().forEach(request -> holder.read("Declare", request, reply -> reply).exceptionally(failure -> {
      holder.threads.report(failure);
      return null;
    }));
  }
}
