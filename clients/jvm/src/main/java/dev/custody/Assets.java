package dev.custody;

/** A record or a letter that holds things which a transaction must not make or destroy by accident. */
public interface Assets {
  /** Adds what this value holds to a tally. */
  void assets(Tally tally);
}
