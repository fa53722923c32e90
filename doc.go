// Package custody keeps the saved state of a multiplayer game. It lets exactly one server write a player,
// refuses stale writes and makes trades atomic, on SQLite or PostgreSQL.
//
// # Five nouns
//
// A [Store] is one game server's connection to the database. It writes a heartbeat, and its lease is how long it may
// stay silent before other servers can take its players.
//
// A [Kind] is a set of records of one Go struct, such as players or guilds. Each top-level field is stored by itself
// as JSON, and a save writes only the fields that changed. A record that nobody holds can be written by anyone,
// under a version check.
//
// A [Session] is what [Kind.Claim] returns: the sole right to write one record. Its value lives in memory:
// [Session.Update] does no I/O, and autosave, [Session.Save] and [Session.Release] make it durable. When another server
// claims the record, the session is saved and handed over. When its server has gone silent, the record is taken over,
// and no later write of that server is stored.
//
// A transaction, [Store.Tx], changes any mix of sessions, records, letters and the game's own tables, whole or not at all.
// [Once] is a transaction that commits at most once for a key.
//
// A [Mailbox] carries letters to a record that is offline or held elsewhere.
//
// docs/tutorial.md builds a game of two servers with these.
//
// # Caveats
//
//   - A function given to Tx, Once, Read or Write may run more than once. Keep side effects out of it, and pass on
//     the context that it is given.
//   - Two calls to Update are two changes. Moving something between records takes a Tx.
//   - A crash loses updates that were only in memory: at most Options.Autosave worth, or Options.MaxUnsaved worth
//     during a database outage.
//   - Every error but [ErrOutcomeUnknown] means that nothing was committed.
//   - What was acknowledged survives a PostgreSQL failover only with synchronous replication.
//
// Everything is safe for concurrent use, except that a transaction belongs to one goroutine.
package custody
