-- +goose Up
-- A server names its format when it beats, opens a lane or leaves a signal, and format 1 names none.
-- Every commit needs a lane, so a server of format 1 that wakes later can change nothing.
-- Holders keep their rows, so that the clients of custody serve get a full lease to return.
-- These are triggers because INSERT OR IGNORE would pass over a CHECK in silence.
DELETE FROM custody_lanes;

ALTER TABLE custody_holders ADD COLUMN format INTEGER NOT NULL DEFAULT 1;
-- +goose StatementBegin
CREATE TRIGGER custody_holders_need_a_newer_build BEFORE INSERT ON custody_holders WHEN NEW.format < 2
BEGIN SELECT RAISE(ABORT, 'the store has been upgraded to format 2; upgrade Custody'); END;
-- +goose StatementEnd

ALTER TABLE custody_lanes ADD COLUMN format INTEGER NOT NULL DEFAULT 1;
-- +goose StatementBegin
CREATE TRIGGER custody_lanes_need_a_newer_build BEFORE INSERT ON custody_lanes WHEN NEW.format < 2
BEGIN SELECT RAISE(ABORT, 'the store has been upgraded to format 2; upgrade Custody'); END;
-- +goose StatementEnd

ALTER TABLE custody_signals ADD COLUMN format INTEGER NOT NULL DEFAULT 1;
-- +goose StatementBegin
CREATE TRIGGER custody_signals_need_a_newer_build BEFORE INSERT ON custody_signals WHEN NEW.format < 2
BEGIN SELECT RAISE(ABORT, 'the store has been upgraded to format 2; upgrade Custody'); END;
-- +goose StatementEnd

-- born is the version at which a record was created over a tombstone. Letters of a lower version are not for it.
ALTER TABLE custody_heads ADD COLUMN born INTEGER NOT NULL DEFAULT 0;

-- definitions is the oldest version of the definitions of the indexes that a commit on the lane may be derived from.
ALTER TABLE custody_lanes ADD COLUMN definitions INTEGER NOT NULL DEFAULT 0;

-- An entry says that a record has a value in an index.
CREATE TABLE custody_entries (
    idx   INTEGER NOT NULL,
    value BLOB    NOT NULL,
    key   TEXT    NOT NULL,
    PRIMARY KEY (idx, value, key)
) STRICT, WITHOUT ROWID;

-- save_id names the remote save that was the record's last write, so that a repeat of it is known.
ALTER TABLE custody_heads ADD COLUMN save_id INTEGER NOT NULL DEFAULT 0;

-- point is the time at which the record's latest restore point ended. logged says that its last write is in the log.
ALTER TABLE custody_heads ADD COLUMN point INTEGER NOT NULL DEFAULT 0;
ALTER TABLE custody_heads ADD COLUMN logged INTEGER NOT NULL DEFAULT 0;

-- A row without a name describes a restore point that ended at its time, or a logged commit.
-- The others hold the parts that were replaced between that point and the next.
CREATE TABLE custody_history (
    key  TEXT    NOT NULL,
    at   INTEGER NOT NULL,
    name TEXT    NOT NULL,
    data BLOB    NOT NULL,
    PRIMARY KEY (key, at, name)
) STRICT;

CREATE INDEX custody_history_age ON custody_history (at) WHERE name = '';
