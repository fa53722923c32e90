package dev.custody;

import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.net.http.HttpTimeoutException;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.UUID;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;
import tools.jackson.core.JacksonException;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** Sends requests to the instances of the server, and tells their replies from everything else. */
final class Link {
  /** Allows for the 10 s that the server may wait for a locked record. */
  static final Duration ATTEMPT = Duration.ofSeconds(15);
  /** How long the server is sure to remember an outcome. */
  static final Duration MEMORY = Duration.ofMinutes(10);

  private final List<URI> urls;
  private final String authorization;
  private final Threads threads;
  private final HttpClient http;
  private final AtomicInteger current = new AtomicInteger();
  private final Set<URI> distrusted = ConcurrentHashMap.newKeySet();
  private final String idPrefix = UUID.randomUUID() + "-";
  private final AtomicLong ids = new AtomicLong();
  private volatile @Nullable Throwable lastFailure;
  private volatile boolean stopped;

  Link(Options options, Threads threads) {
    this.threads = threads;
    urls = List.copyOf(options.urls);
    authorization = "Bearer " + options.token;
    // With HTTP/1.1 each request has a connection to itself, so saves cannot block Sync.
    HttpClient.Builder builder = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1)
        .connectTimeout(Duration.ofSeconds(5)).executor(threads.pool);
    http = (options.tls == null ? builder : builder.sslContext(options.tls)).build();
  }

  String newId() {
    return idPrefix + ids.incrementAndGet();
  }

  void stop() {
    stopped = true;
  }

  boolean isStopped() {
    return stopped;
  }

  boolean trustsNone() {
    return distrusted.containsAll(urls);
  }

  CustodyException unavailable() {
    Throwable cause = lastFailure;
    if (trustsNone()) {
      return new CustodyException(Code.CONFIGURATION, "TLS failed; name the server's certificate in Options.trust: " + cause, cause);
    }
    return new CustodyException(Code.UNAVAILABLE, "no answer from " + urls + (cause == null ? "" : ": " + cause), cause);
  }

  /** Sends a request once. A {@link CustodyException} is the server's refusal, and any other failure is no outcome. */
  CompletableFuture<JsonNode> attempt(String method, String body, Duration limit) {
    int index = current.get();
    URI url = urls.get(index);
    String path = "custody.v1." + (method.contains("/") ? method : "CustodyService/" + method);
    HttpRequest request = HttpRequest.newBuilder(url.resolve(path)).header("Authorization", authorization)
        .header("Content-Type", "application/json").POST(HttpRequest.BodyPublishers.ofString(body)).build();
    CompletableFuture<JsonNode> reply = new CompletableFuture<>();
    // sendAsync would complete in the common pool, which a game can fill, and the lease would run out.
    threads.pool.execute(() -> {
      JsonNode message;
      try {
        message = read(send(request, limit));
      } catch (Exception | Error failure) {
        if (!(failure instanceof CustodyException)) {
          if (Stream.<Throwable>iterate(failure, Objects::nonNull, Throwable::getCause).anyMatch(CertificateException.class::isInstance)) {
            distrusted.add(url);
          }
          lastFailure = CustodyException.unwrap(failure);
          avoid(index);
        }
        reply.completeExceptionally(failure);
        return;
      }
      distrusted.remove(url);
      reply.complete(message);
    });
    return reply;
  }

  /** A request's own timeout ends with the headers, and would let a body stall for ever. */
  private HttpResponse<byte[]> send(HttpRequest request, Duration limit) throws Exception {
    FutureTask<HttpResponse<byte[]>> exchange = new FutureTask<>(() -> http.send(request, HttpResponse.BodyHandlers.ofByteArray()));
    Future<?> timer = threads.after(limit, () -> exchange.cancel(true));
    exchange.run();
    timer.cancel(false);
    Thread.interrupted();
    if (exchange.isCancelled()) {
      throw new HttpTimeoutException("no reply within " + limit.toMillis() + " ms");
    }
    return exchange.get();
  }

  int current() {
    return current.get();
  }

  /** Moves on to the next instance, unless another request has done so. */
  void avoid(int instance) {
    current.compareAndSet(instance, (instance + 1) % urls.size());
  }

  private static JsonNode read(HttpResponse<byte[]> response) {
    JsonNode reply;
    try {
      reply = Wire.JSON.readTree(response.body());
    } catch (JacksonException e) {
      reply = Wire.object();
    }
    if (!reply.path("complete").booleanValue(false)) {
      throw new IllegalStateException("the reply, with status " + response.statusCode() + ", is not Custody's");
    }
    JsonNode error = reply.path("error");
    if (Wire.flag(error, "repeat")) {
      throw new IllegalStateException(Wire.text(error, "message"));
    }
    if (error.isObject()) {
      throw new CustodyException(error);
    }
    return reply;
  }

  /** Repeats a request until it has an outcome, or is not wanted any more. */
  CompletableFuture<JsonNode> repeat(String method, ObjectNode request, Duration limit, BooleanSupplier wanted) {
    CompletableFuture<JsonNode> reply = new CompletableFuture<>();
    try {
      repeat(method, Wire.encode(request), limit, wanted, reply, 0);
    } catch (CustodyException e) {
      reply.completeExceptionally(e);
    }
    return reply;
  }

  private void repeat(String method, String body, Duration limit, BooleanSupplier wanted, CompletableFuture<JsonNode> reply, int failures) {
    attempt(method, body, limit).whenComplete((message, failure) -> {
      if (failure == null) {
        reply.complete(message);
      } else if (failure instanceof CustodyException) {
        reply.completeExceptionally(failure);
      } else if (stopped || !wanted.getAsBoolean()) {
        reply.completeExceptionally(unavailable());
      } else {
        threads.after(Threads.backoff(failures), () -> repeat(method, body, limit, wanted, reply, failures + 1));
      }
    });
  }

  /** Repeats a change until it has an outcome. A refusal that follows doubt says nothing about the attempts before it. */
  CompletableFuture<JsonNode> decide(String method, ObjectNode request, Duration limit) {
    AtomicBoolean doubt = new AtomicBoolean();
    BooleanSupplier remembered = whileRemembered();
    return repeat(method, request, limit, () -> {
      doubt.set(true);
      return remembered.getAsBoolean();
    }).exceptionallyCompose(failure -> CompletableFuture.failedFuture(doubt.get() || stopped ? unknown(failure) : failure));
  }

  static CustodyException unknown(Throwable cause) {
    return new CustodyException(Code.OUTCOME_UNKNOWN, "a commit had no outcome, and cannot be repeated: " + cause.getMessage(), cause);
  }

  /** Returns a condition that holds for as long as a request made now may be repeated. */
  static BooleanSupplier whileRemembered() {
    long start = System.currentTimeMillis(); // the wall clock also counts the time for which the machine was suspended
    return () -> System.currentTimeMillis() - start < MEMORY.toMillis();
  }
}
