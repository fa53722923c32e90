package dev.custody;

import java.time.Instant;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** A letter that waited when its mailbox was listed. */
public final class Letter<L> {
  private final Mailbox<L> mailbox;
  private final String to;
  private final JsonNode stored;

  Letter(Mailbox<L> mailbox, String to, JsonNode stored) {
    this.mailbox = mailbox;
    this.to = to;
    this.stored = stored;
  }

  /** Returns the letter's ID. */
  public String id() {
    return Wire.text(stored, "id");
  }

  /** Returns when the letter was sent. */
  public Instant sent() {
    return Wire.time(stored, "sentUs");
  }

  /** Returns a copy of the letter's value. One that does not fit the type throws {@link Code#SCHEMA}, and blocks no other. */
  public L value() {
    return mailbox.codec.read(mailbox.codec.migrate(Wire.text(stored, "value"), Wire.number(stored, "schema")));
  }

  ObjectNode address() {
    return mailbox.address(to).put("letterId", id());
  }
}
