-- +goose Up

-- No index covers a column that changes, and pages keep room, so that a save is a heap-only update.
CREATE TABLE custody_heads (
    version int8 NOT NULL DEFAULT 0,
    token   int8 NOT NULL DEFAULT 0,
    holder  int8 NOT NULL DEFAULT 0,
    changed int8 NOT NULL DEFAULT 0,
    schema  int4 NOT NULL DEFAULT 0,
    bucket  int2 NOT NULL,
    deleted bool NOT NULL DEFAULT false,
    key     text COLLATE "C" NOT NULL,
    PRIMARY KEY (key, bucket)
) WITH (fillfactor = 50);

CREATE TABLE custody_parts (
    bucket int2 NOT NULL,
    key    text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    data   bytea NOT NULL,
    PRIMARY KEY (key, name, bucket)
) WITH (fillfactor = 70);

-- +goose StatementBegin
DO $$ BEGIN
    ALTER TABLE custody_parts ALTER data SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    NULL; -- a server built without lz4 keeps its default
END $$;
-- +goose StatementEnd

-- refused lists the groups of batch seq that did not apply. It is NULL if that batch never committed.
CREATE TABLE custody_lanes (
    id      int8 NOT NULL,
    holder  int8 NOT NULL,
    seq     int8 NOT NULL DEFAULT 0,
    bucket  int2 NOT NULL,
    refused int4[],
    PRIMARY KEY (id, bucket)
) WITH (fillfactor = 20);

-- lease is in nanoseconds. run is when the holder's unbroken run of beats began.
CREATE TABLE custody_holders (
    id      int8 PRIMARY KEY,
    lease   int8 NOT NULL,
    started timestamptz NOT NULL,
    run     timestamptz NOT NULL,
    beat    timestamptz NOT NULL,
    expired bool NOT NULL DEFAULT false,
    name    text NOT NULL
) WITH (fillfactor = 20);

CREATE TABLE custody_signals (
    holder int8 NOT NULL,
    id     int8 NOT NULL,
    token  int8 NOT NULL,
    bucket int2 NOT NULL,
    reason int2 NOT NULL,
    key    text COLLATE "C" NOT NULL,
    PRIMARY KEY (holder, id, bucket)
);

-- custody_assert raises an error unless a lease is current, and keeps it current until the transaction ends.
-- +goose StatementBegin
CREATE FUNCTION custody_assert(lease text, allow_unclaimed boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql SET search_path FROM CURRENT SET enable_seqscan = off AS $$
DECLARE
    field        text[] := string_to_array(lease, '.');
    lease_bucket int2;
    lease_key    text;
    head         record;
BEGIN
    IF lease COLLATE "C" ~ '^c1\.[1-6]?[0-9]\.[0-9a-f]{16}\.([0-9a-f][0-9a-f])+$' THEN
        lease_bucket := field[2];
        BEGIN
            lease_key := convert_from(decode(field[4], 'hex'), 'UTF8');
        EXCEPTION WHEN character_not_in_repertoire THEN
            NULL;
        END;
    END IF;
    IF lease_key IS NULL OR lease_bucket > 63 THEN
        RAISE 'custody: the lease is malformed' USING ERRCODE = 'CU003';
    END IF;

    -- These change nothing. The first makes Citus keep the row lock through a crash or a shard move, and the second
    -- makes it commit in two phases, so that the lock outlasts the coordinator's commit.
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        DELETE FROM custody_heads WHERE key = '' AND bucket = lease_bucket;
        INSERT INTO custody_lanes (id, holder, bucket) SELECT 0, 0, 0 FROM generate_series(1, 0);
    END IF;
    SELECT h.token, h.holder, h.deleted INTO head FROM custody_heads h
    WHERE h.key = lease_key AND h.bucket = lease_bucket FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'custody: there is no record %', lease_key USING ERRCODE = 'CU002';
    END IF;
    IF head.deleted OR head.token <> ('x' || field[3])::bit(64)::int8
        OR (head.holder = 0 AND allow_unclaimed IS NOT TRUE) THEN
        RAISE 'custody: the lease on % is lost', lease_key USING ERRCODE = 'CU001';
    END IF;
END $$;
-- +goose StatementEnd
