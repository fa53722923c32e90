-- +goose Up
-- Times and durations are in microseconds.
CREATE TABLE custody_heads (
    key     TEXT    NOT NULL,
    bucket  INTEGER NOT NULL,
    version INTEGER NOT NULL,
    token   INTEGER NOT NULL,
    holder  INTEGER NOT NULL,
    changed INTEGER NOT NULL,
    schema  INTEGER NOT NULL,
    deleted INTEGER NOT NULL,
    PRIMARY KEY (key, bucket)
) STRICT, WITHOUT ROWID;

CREATE INDEX custody_heads_held ON custody_heads (holder, key) WHERE holder <> 0;

-- Parts keep their rowid: without one, a row over a quarter of a page spills to a page of its own.
CREATE TABLE custody_parts (
    key    TEXT    NOT NULL,
    name   TEXT    NOT NULL,
    bucket INTEGER NOT NULL,
    data   BLOB    NOT NULL,
    PRIMARY KEY (key, name, bucket)
) STRICT;

-- refused lists the groups of batch seq that did not apply. It is NULL if that batch never committed.
CREATE TABLE custody_lanes (
    id      INTEGER NOT NULL,
    bucket  INTEGER NOT NULL,
    holder  INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    refused TEXT,
    PRIMARY KEY (id, bucket)
) STRICT, WITHOUT ROWID;

-- run is when the holder's unbroken run of beats began.
CREATE TABLE custody_holders (
    id      INTEGER PRIMARY KEY,
    name    TEXT    NOT NULL,
    lease   INTEGER NOT NULL,
    started INTEGER NOT NULL,
    run     INTEGER NOT NULL,
    beat    INTEGER NOT NULL,
    expired INTEGER NOT NULL
) STRICT;

CREATE TABLE custody_signals (
    holder INTEGER NOT NULL,
    id     INTEGER NOT NULL,
    key    TEXT    NOT NULL,
    bucket INTEGER NOT NULL,
    token  INTEGER NOT NULL,
    reason INTEGER NOT NULL,
    PRIMARY KEY (holder, id, key, bucket)
) STRICT, WITHOUT ROWID;
