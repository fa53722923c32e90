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
