package postgres

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	oldestServer  = 150000
	migrationLock = 0x637573746f6479 // "custody"
	migrationPoll = 50 * time.Millisecond
	serversLive   = "CU004" // a migration raises it, with their names as the message
)

// serverInfo is what Open finds.
type serverInfo struct {
	format int64 // 0 if there is no store
	pooled bool
	shards *shards
	schema schemaName
}

func (s *store) describe(ctx context.Context) (found serverInfo, err error) {
	err = s.admin.with(ctx, func(conn connection) error {
		var (
			version  int
			encoding string
		)
		err := conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('server_encoding')`).
			Scan(&version, &encoding)
		switch {
		case err != nil:
			return err
		case version < oldestServer:
			return fault.New(fault.Config, "PostgreSQL %d is too old; Custody needs 15 or later", version/10000)
		case encoding != "UTF8" && encoding != "SQL_ASCII":
			return fault.New(fault.Config,
				"the database's encoding is %s, which cannot hold every ID; create it with ENCODING 'UTF8'", encoding)
		}
		found.pooled = conn.pooled
		var exists bool
		if found.schema, exists, err = locate(ctx, conn); err != nil || !exists {
			return err
		}
		if found.shards, err = readShards(ctx, conn); err != nil {
			return err
		}
		return conn.QueryRow(ctx, "SELECT coalesce(max(version_id), 0) FROM custody_migrations").Scan(&found.format)
	})
	return found, err
}

// migrate brings a store from the given format to the current one, or waits while another process does.
func (s *store) migrate(ctx context.Context, format int64, c engine.Config) error {
	for {
		if needed, err := c.NeedsMigration("the database", format); !needed {
			return err
		}
		if err := s.admin.with(ctx, func(conn connection) error { return s.tryMigrate(ctx, conn) }); err != nil {
			return err
		}
		found, err := s.describe(ctx)
		if err != nil {
			return err
		}
		format = found.format
	}
}

// tryMigrate holds a transaction's lock on l while goose works on another connection, since a session's lock would
// not pass a pooler. Nobody queues for the lock: the queue could take every connection that the pooler has.
func (s *store) tryMigrate(ctx context.Context, conn connection) error {
	if _, err := conn.Exec(ctx, "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10min'"); err != nil {
		return err
	}
	var locked bool
	if err := conn.QueryRow(ctx, "SELECT pg_try_advisory_xact_lock($1)", int64(migrationLock)).Scan(&locked); err != nil {
		return err
	}
	if !locked {
		err := conn.undo("ROLLBACK")
		time.Sleep(migrationPoll)
		return err
	}
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	db := stdlib.OpenDBFromPool(s.admin.Pool)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, files,
		goose.WithTableName("custody_migrations"), goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	_, err = provider.Up(ctx)
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == serversLive {
		return engine.StillLive(e.Message)
	}
	return err
}

// forFormat1 adapts statements for a tool that reads a store of format 1 as it is. Its heads lack the columns of format 2.
func forFormat1(statements []statement) []statement {
	adapted := slices.Clone(statements)
	for i := range adapted {
		if strings.Contains(adapted[i].sql, headColumns) {
			adapted[i].sql = "WITH custody_heads AS NOT MATERIALIZED (SELECT *, 0::int8 AS born, 0::int8 AS point, false AS logged, 0::int8 AS save_id " +
				"FROM custody_heads) " + adapted[i].sql
		}
	}
	return adapted
}
