package dev.custody;

import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Executor;
import java.util.function.Consumer;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.jspecify.annotations.Nullable;
import tools.jackson.databind.json.JsonMapper;

/** The settings of a client. {@link Custody#connect} copies them. */
public final class Options {
  final List<URI> urls = new ArrayList<>();
  final String token;
  String name = "jvm-" + ProcessHandle.current().pid();
  Duration lease = Duration.ofSeconds(10);
  Duration autosave = Duration.ofSeconds(5);
  Duration grace = Duration.ofSeconds(5);
  Duration patience = Duration.ofSeconds(30);
  Duration maxUnsaved = Duration.ofSeconds(30);
  @Nullable SSLContext tls;
  @Nullable Executor callbacks;
  Consumer<JsonMapper.Builder> json = builder -> { };
  Consumer<Throwable> onError = e -> System.getLogger("custody").log(System.Logger.Level.WARNING, e.getMessage(), e);

  /** Names one instance of {@code custody serve}, and a token for it. */
  public Options(String url, String token) {
    this(Collections.singletonList(url), token);
  }

  /** Names several instances on one database. A request that one does not answer goes to the next. */
  public Options(List<String> urls, String token) {
    require(token != null && token.strip().matches("[!-~]+"), "the token is missing, or is not one word of ASCII");
    require(!urls.isEmpty(), "there is no URL");
    for (String url : urls) {
      require(url != null && url.strip().matches("https?://[^/\\s]\\S*"), "a URL must start with http:// or https://, unlike " + url);
      URI uri = URI.create(url.strip().replaceAll("/*$", "") + "/");
      require(uri.getHost() != null, "Java cannot reach " + url + ": a host's name may have only letters, digits, dots and hyphens");
      this.urls.add(uri);
    }
    this.token = token.strip();
  }

  /** Sets the name that operators see as the holder of this server's records. */
  public Options name(String label) {
    name = label;
    return this;
  }

  /** Sets how long this server may be silent before its records can be taken over. The default is 10 s. */
  public Options lease(Duration time) {
    lease = positive("lease", time);
    return this;
  }

  /** Sets how often changed sessions are saved. The default is 5 s. */
  public Options autosave(Duration time) {
    autosave = positive("autosave", time);
    return this;
  }

  /** Sets how long a handoff waits for {@code onWanted}, and it or closing waits for a transaction. The default is 5 s. */
  public Options grace(Duration time) {
    grace = positive("grace", time);
    return this;
  }

  /** Sets how long a call may take before it fails. The default is 30 s. */
  public Options patience(Duration time) {
    patience = positive("patience", time);
    return this;
  }

  /** Sets how far overdue a session's autosave may be before its updates are refused. The default is 30 s. */
  public Options maxUnsaved(Duration time) {
    maxUnsaved = positive("maxUnsaved", time);
    return this;
  }

  /** Has futures complete, and callbacks and waiting updates run, on an executor such as the game's main thread. */
  public Options callbacks(Executor executor) {
    callbacks = executor;
    return this;
  }

  /** Sets who is told of failures that no call returns, such as an autosave's. By default they are logged. */
  public Options onError(Consumer<Throwable> listener) {
    onError = listener;
    return this;
  }

  /** Adjusts the mapper of the game's values, for example by adding Jackson's Kotlin module. */
  public Options json(Consumer<JsonMapper.Builder> adjust) {
    json = json.andThen(adjust);
    return this;
  }

  /** Sets the context of TLS connections. The default is the JVM's. */
  public Options tls(SSLContext context) {
    tls = context;
    return this;
  }

  /** Trusts the certificates in a PEM file, and no others. */
  public Options trust(Path pem) {
    try (InputStream in = Files.newInputStream(pem)) {
      KeyStore store = KeyStore.getInstance(KeyStore.getDefaultType());
      store.load(null, null);
      for (Certificate certificate : CertificateFactory.getInstance("X.509").generateCertificates(in)) {
        store.setCertificateEntry("trusted " + store.size(), certificate);
      }
      require(store.size() > 0, pem + " has no certificate");
      TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
      trust.init(store);
      SSLContext context = SSLContext.getInstance("TLS");
      context.init(null, trust.getTrustManagers(), null);
      return tls(context);
    } catch (IOException | GeneralSecurityException e) {
      throw new CustodyException(Code.CONFIGURATION, "cannot read certificates from " + pem + ": " + e, e);
    }
  }

  private static Duration positive(String setting, Duration time) {
    require(time.toMillis() > 0 && time.toDays() < 365, setting + " must be between 1 ms and a year");
    return time;
  }

  private static void require(boolean holds, String message) {
    if (!holds) {
      throw new CustodyException(Code.CONFIGURATION, message);
    }
  }
}
