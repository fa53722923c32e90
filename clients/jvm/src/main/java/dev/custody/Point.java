package dev.custody;

import java.time.Instant;

/**
 * A past state of a record that the store keeps.
 *
 * @param version the record's version
 * @param at when it was stored
 * @param operation what stored it, if that is known
 * @param server who stored it, if that is known
 * @param deleted whether the record was deleted then
 */
public record Point(long version, Instant at, String operation, String server, boolean deleted) {
}
