package sqlite

import (
	"context"
	"database/sql"
	"embed"
	"io/fs"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3/driver"
	"github.com/pressly/goose/v3"

	"github.com/custody/custody/internal/engine"
)

//go:embed migrations/*.sql
var migrations embed.FS

// migrate runs all of goose in one write transaction, which keeps out other processes that do the same.
func migrate(ctx context.Context, at location) error {
	db, err := driver.Open(at.uri(readWrite))
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(1)

	openFiles, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, openFiles,
		goose.WithTableName("custody_migrations"), goose.WithDisableGlobalRegistry(true), goose.WithIsolateDDL(true))
	if err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, `BEGIN IMMEDIATE`); err != nil {
		return err
	}
	if err := refuseLiveServers(ctx, db); err != nil {
		return err
	}
	if _, err := provider.Up(ctx); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, `COMMIT`)
	return err
}

// refuseLiveServers fails if the store has an older format and a server has it open. The caller holds the write lock.
func refuseLiveServers(ctx context.Context, db *sql.DB) error {
	var exists bool
	err := db.QueryRowContext(ctx, `SELECT count(*) FROM sqlite_schema WHERE name = 'custody_holders'`).Scan(&exists)
	if err != nil || !exists {
		return err
	}
	// Another process may have upgraded the store, and begun to beat, while this one waited for the lock.
	var live sql.NullString
	err = db.QueryRowContext(ctx, `SELECT group_concat(name, ', ') FROM (SELECT DISTINCT name FROM custody_holders
		WHERE NOT expired AND abs(? - beat) < lease AND (SELECT max(version_id) FROM custody_migrations) < ? ORDER BY name)`,
		time.Now().UnixMicro(), engine.Format).Scan(&live)
	if live.Valid {
		return engine.StillLive(live.String)
	}
	return err
}

// forStoredFormat adapts a statement for a tool that reads a store of format 1 as it is. Its heads lack the columns of format 2.
func (c *conn) forStoredFormat(sql string) string {
	if strings.HasPrefix(sql, selectHeads) {
		if format, _ := c.format(); format == 1 { // after an error, the statement reports it too
			return strings.Replace(sql, "born, point, logged, save_id", "0, 0, 0, 0", 1)
		}
	}
	return sql
}
