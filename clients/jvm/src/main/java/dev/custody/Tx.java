package dev.custody;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.node.ObjectNode;

/** One run of a transaction's function. Only that function's thread may use it, and its reads block that thread. */
public final class Tx {
  private static final ThreadLocal<@Nullable Tx> CURRENT = new ThreadLocal<>();

  final Map<ObjectNode, Draft<?>> drafts = new LinkedHashMap<>();
  /** The sends, takes, mints and burns. */
  final ObjectNode extras = Wire.object();

  private final Holder holder;
  private final Collection<Session<?>> sessions;
  private final Call<?> call;
  private final Set<ObjectNode> taken = new HashSet<>();
  private final List<BooleanSupplier> lettersUnchanged = new ArrayList<>();
  private volatile @Nullable CustodyException misuse;

  Tx(Holder holder, Collection<Session<?>> sessions, Call<?> call) {
    this.holder = holder;
    this.sessions = sessions;
    this.call = call;
  }

  /** Edits one of the sessions that the transaction was started with. */
  public <T> Draft<T> edit(Session<T> session) {
    requireRunning();
    if (!sessions.contains(session)) {
      throw new CustodyException(Code.INVALID, "the transaction was not started with the session of " + session.hold);
    }
    session.hold.requireLive();
    return draft(session.kind, session.id(), session.hold, () -> null);
  }

  /** Edits a record that no server holds. It throws {@link Code#NOT_FOUND} if there is none. */
  public <T> Draft<T> edit(Kind<T> kind, String id) {
    Draft<T> draft = load(kind, id);
    draft.get();
    return draft;
  }

  /** Edits a record that no server holds, or returns null if there is none. The commit requires that there still is none. */
  public <T> @Nullable Draft<T> find(Kind<T> kind, String id) {
    Draft<T> draft = load(kind, id);
    return draft.exists() ? draft : null;
  }

  /** Creates a record. If there is one, the transaction fails with {@link Code#EXISTS}. */
  public <T> Draft<T> create(Kind<T> kind, String id, T value) {
    requireRunning();
    boolean known = drafts.containsKey(Wire.key(kind.name(), id));
    Draft<T> draft = draft(kind, id, null, () -> null);
    if (draft.exists()) {
      throw new CustodyException(Code.EXISTS, kind.name() + " " + id + " exists");
    }
    draft.read &= known;
    draft.set(value);
    return draft;
  }

  private <T> Draft<T> load(Kind<T> kind, String id) {
    requireRunning();
    return draft(kind, id, null, () -> {
      try {
        return await(holder.read("Get", Wire.key(kind.name(), id), reply -> new Snapshot<>(kind, reply.path("record"))).result);
      } catch (CustodyException e) {
        if (e.code() != Code.NOT_FOUND) {
          throw e;
        }
        return null;
      }
    });
  }

  @SuppressWarnings("unchecked") // the draft's kind is checked
  private <T> Draft<T> draft(Kind<T> kind, String id, @Nullable Hold hold, Supplier<@Nullable Snapshot<T>> read) {
    Draft<?> draft = drafts.computeIfAbsent(Wire.key(kind.name(), id), key -> new Draft<>(this, kind, id, hold, read.get()));
    if (draft.kind != kind || hold != null && draft.hold != hold) {
      throw new CustodyException(Code.INVALID, kind.name() + " " + id + " is in the transaction already, through another Kind or session");
    }
    return (Draft<T>) draft;
  }

  /** Sends a letter. Changing it afterwards fails the transaction. */
  public <L> void send(Mailbox<L> mailbox, String to, L letter) {
    requireRunning();
    ObjectNode send = mailbox.envelope(to, letter);
    Tally.of(letter).list(send, "assets", Tally.of(null));
    extras.withArrayProperty("sends").add(send);
    lettersUnchanged.add(() -> mailbox.codec.write(letter).equals(Wire.text(send, "value")));
  }

  /** Removes a letter and returns its value. If it has been taken already, the transaction fails with {@link Code#NOT_FOUND}. */
  public <L> L take(Letter<L> letter) {
    requireRunning();
    L value = letter.value();
    ObjectNode take = letter.address();
    Tally.of(value).list(take, "assets", Tally.of(null));
    if (!taken.add(letter.address())) {
      throw new CustodyException(Code.NOT_FOUND, "the transaction has taken the letter " + letter.id() + " already");
    }
    extras.withArrayProperty("takes").add(take);
    return value;
  }

  /** States that the transaction brings an amount of an asset into the game. */
  public void mint(String asset, long amount, String reason) {
    state("mints", asset, amount, reason);
  }

  /** States that the transaction takes an amount of an asset out of the game. */
  public void burn(String asset, long amount, String reason) {
    state("burns", asset, amount, reason);
  }

  private void state(String list, String asset, long amount, String reason) {
    requireRunning();
    extras.withArrayProperty(list).addObject().put("asset", asset).put("amount", amount).put("reason", reason);
  }

  /** Runs the function, and seals what it did. */
  <R extends @Nullable Object> R run(TxFunction<R> function) throws Exception {
    CURRENT.set(this);
    try {
      // The function may act on a session that it never edits, so each is fenced and saved with the commit.
      sessions.forEach(this::edit);
      R result = function.run(this);
      if (result instanceof CompletionStage || result instanceof Future) {
        misused("a transaction would commit before the future that its function returned had completed; join it in the function");
      }
      drafts.values().forEach(Draft::seal);
      if (!lettersUnchanged.stream().allMatch(BooleanSupplier::getAsBoolean)) {
        misused("a letter was changed after it was sent");
      }
      CustodyException first = misuse;
      if (first != null) {
        throw first;
      }
      return result;
    } finally {
      CURRENT.remove();
    }
  }

  void requireRunning() {
    if (CURRENT.get() != this) {
      throw misused("a transaction can be used only by its function, on that thread and until it returns");
    }
    if (call.aborted.isDone()) {
      throw new CustodyException(Code.TIMEOUT, "the transaction has been given up");
    }
  }

  /** Dooms the transaction, since the game may never look at the failure of the call that misused it. */
  private CustodyException misused(String how) {
    CustodyException failure = new CustodyException(Code.INVALID, how);
    misuse = failure;
    return failure;
  }

  /** Returns the refusal of a call that a transaction's function is making, or null on any other thread. */
  static @Nullable CustodyException escape(String call) {
    Tx tx = CURRENT.get();
    return tx == null ? null : tx.misused(call + " inside a transaction would take effect even if that failed; use its Tx");
  }

  static void refuseEscape(String call) {
    CustodyException escape = escape(call);
    if (escape != null) {
      throw escape;
    }
  }

  /** Waits for a future, and throws its failure unwrapped. */
  static <R extends @Nullable Object> R await(CompletableFuture<R> future) {
    try {
      return future.join();
    } catch (CompletionException e) {
      throw CustodyException.unwrap(e) instanceof RuntimeException cause ? cause : e;
    }
  }
}
