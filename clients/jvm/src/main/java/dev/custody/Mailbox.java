package dev.custody;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** Letters of one type, which reach a record whoever holds it. {@link Tx#take} removes one. */
public final class Mailbox<L> {
  final Codec<L> codec;
  private final Holder holder;
  private final String kind;
  private final String name;

  Mailbox(Holder holder, String kind, String name, Codec<L> codec) {
    this.holder = holder;
    this.kind = kind;
    this.name = name;
    this.codec = codec;
  }

  /** Sends a letter by itself, and gives its ID. To pay for what it carries in the same commit, use {@link Tx#send}. */
  public CompletableFuture<String> send(String to, L letter) {
    return holder.change("send", () -> holder.committer.commit(Wire.transaction("sends", envelope(to, letter)))
        .thenApply(outcome -> outcome.path("letterIds").path(0).asString()));
  }

  /** Lists the letters that wait for a record, oldest first, apart from those that have had more migrations than this mailbox. */
  public CompletableFuture<List<Letter<L>>> list(String id) {
    return holder.readAll("ListMail", address(id), "after", reply -> {
      Page<JsonNode> page = Page.of(reply, "letters", letter -> letter);
      return new Page<>(page.items().stream().filter(letter -> Wire.number(letter, "schema") <= codec.schema())
          .map(letter -> new Letter<>(this, id, letter)).toList(), page.next());
    });
  }

  /** Holds all senders to the JSON Schema of a letter while this process is live. */
  public CompletableFuture<@Nullable Void> declare(String jsonSchema) {
    return holder.catalog.declare(kind, name, codec.schema(), jsonSchema);
  }

  ObjectNode address(String id) {
    return Wire.key(kind, id).put("mailbox", name);
  }

  ObjectNode envelope(String to, L letter) {
    return address(to).put("value", codec.write(letter)).put("schema", codec.schema());
  }
}
