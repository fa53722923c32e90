-- +goose Up

SET LOCAL statement_timeout = 0;
-- Citus cannot change a function after it has worked on shards in parallel.
SET LOCAL citus.multi_shard_modify_mode = 'sequential';

-- No server can beat between this check and the commit.
LOCK custody_holders IN EXCLUSIVE MODE;
-- +goose StatementBegin
DO $$
DECLARE
    live text := (SELECT string_agg(DISTINCT name, ', ') FROM custody_holders
        WHERE NOT expired AND abs(extract(epoch FROM clock_timestamp() - beat)) < lease / 1e9);
BEGIN
    IF live IS NOT NULL THEN
        RAISE USING MESSAGE = live, ERRCODE = 'CU004';
    END IF;
END $$;
-- +goose StatementEnd

-- A server names its format when it beats, opens a lane or leaves a signal, and format 1 names none.
-- Every commit needs a lane, so a server of format 1 that wakes later can change nothing.
-- Holders keep their rows, so that the clients of custody serve get a full lease to return.
ALTER TABLE custody_holders ADD COLUMN format int2 NOT NULL DEFAULT 2;
ALTER TABLE custody_holders ALTER COLUMN format SET DEFAULT 1;
ALTER TABLE custody_holders ADD CONSTRAINT custody_holders_need_a_newer_build CHECK (format >= 2);

ALTER TABLE custody_lanes ADD COLUMN format int2 NOT NULL DEFAULT 1;
DELETE FROM custody_lanes;
ALTER TABLE custody_lanes ADD CONSTRAINT custody_lanes_need_a_newer_build CHECK (format >= 2);

ALTER TABLE custody_signals ADD COLUMN format int2 NOT NULL DEFAULT 2;
ALTER TABLE custody_signals ALTER COLUMN format SET DEFAULT 1;
ALTER TABLE custody_signals ADD CONSTRAINT custody_signals_need_a_newer_build CHECK (format >= 2);

-- born is the version at which a record was created over a tombstone. Letters of a lower version are not for it.
ALTER TABLE custody_heads ADD COLUMN born int8 NOT NULL DEFAULT 0;

-- save_id names the remote save that was the record's last write, so that a repeat of it is known.
ALTER TABLE custody_heads ADD COLUMN save_id int8 NOT NULL DEFAULT 0;

-- point is the time at which the record's latest restore point ended. logged says that its last write is in the log.
ALTER TABLE custody_heads ADD COLUMN point int8 NOT NULL DEFAULT 0, ADD COLUMN logged bool NOT NULL DEFAULT false;

-- A row without a name describes a restore point that ended at its time, or a logged commit.
-- The others hold the parts that were replaced between that point and the next.
CREATE TABLE custody_history (
    at     int8 NOT NULL,
    bucket int2 NOT NULL,
    key    text COLLATE "C" NOT NULL,
    name   text COLLATE "C" NOT NULL,
    data   bytea NOT NULL,
    PRIMARY KEY (key, at, name, bucket)
);

CREATE INDEX custody_history_age ON custody_history (at) WHERE name = '';

-- +goose StatementBegin
DO $$ BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        PERFORM create_distributed_table('custody_history', 'bucket', colocate_with => 'custody_heads')
        FROM pg_dist_partition WHERE logicalrelid = 'custody_heads'::regclass AND partmethod = 'h';
    END IF;
END $$;
-- +goose StatementEnd

-- PostgreSQL lets FOR KEY SHARE on an old snapshot pass any later update that changes no column of a unique index.
-- This one makes the end of a lease such a change. A save changes none of its columns, so it stays heap-only.
-- It starts as the primary key does, so that a lookup is as quick whichever of the two the planner takes.
CREATE UNIQUE INDEX custody_heads_lease ON custody_heads (key, bucket, token, holder);

CREATE INDEX custody_heads_held ON custody_heads (holder, key) WHERE holder <> 0;

-- definitions is the oldest version of the definitions of the indexes that a commit on the lane may be derived from.
ALTER TABLE custody_lanes ADD COLUMN definitions int8 NOT NULL DEFAULT 0;

-- The one row is what a new lane starts with. On Citus it stays on the coordinator, so that a lane needs no other worker.
CREATE TABLE custody_required (definitions int8 PRIMARY KEY);
INSERT INTO custody_required VALUES (0);

-- An entry says that a record has a value in an index. A save that changes the value leaves a dead row, which
-- slows counts until it is vacuumed.
CREATE TABLE custody_entries (
    idx    int8 NOT NULL,
    bucket int2 NOT NULL,
    value  bytea NOT NULL,
    key    text COLLATE "C" NOT NULL,
    PRIMARY KEY (idx, value, key, bucket)
) WITH (autovacuum_vacuum_scale_factor = 0.05);

-- +goose StatementBegin
DO $$ BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        IF EXISTS (SELECT FROM pg_dist_partition WHERE logicalrelid = 'custody_heads'::regclass AND partmethod = 'h') THEN
            PERFORM create_distributed_table('custody_entries', 'bucket', colocate_with => 'custody_heads');
        END IF;
    END IF;
END $$;
-- +goose StatementEnd

-- custody_assert runs with its owner's rights, so that a caller needs none on the tables. It therefore names their
-- schema, and looks up nothing else outside pg_catalog.
-- +goose StatementBegin
DO $do$ BEGIN
    EXECUTE format($create$
        CREATE OR REPLACE FUNCTION custody_assert(lease text, allow_unclaimed boolean DEFAULT false) RETURNS void
        LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS %L
    $create$, replace($body$
DECLARE
    field        text[] := string_to_array(lease, '.');
    lease_bucket int2;
    lease_key    text;
    head         record;
BEGIN
    IF lease COLLATE "C" ~ '^c1[.][1-6]?[0-9][.][0-9a-f]{16}[.]([0-9a-f][0-9a-f])+$' THEN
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
        DELETE FROM @schema.custody_heads WHERE key = '' AND bucket = lease_bucket;
        INSERT INTO @schema.custody_lanes (id, holder, bucket) SELECT 0, 0, 0 FROM generate_series(1, 0);
    END IF;
    SELECT h.token, h.holder, h.deleted INTO head FROM @schema.custody_heads h
    WHERE h.key = lease_key AND h.bucket = lease_bucket FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'custody: there is no record %', lease_key USING ERRCODE = 'CU002';
    END IF;
    IF head.deleted OR head.token <> ('x' || field[3])::bit(64)::int8
        OR (head.holder = 0 AND allow_unclaimed IS NOT TRUE) THEN
        RAISE 'custody: the lease on % is lost', lease_key USING ERRCODE = 'CU001';
    END IF;
END $body$, '@schema', quote_ident(current_schema())));
END $do$;
-- +goose StatementEnd
