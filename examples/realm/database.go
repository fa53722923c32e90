package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/custody/custody"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

// database is where one run keeps its world: in a temporary file, or in a PostgreSQL schema of its own.
type database struct {
	file        string
	url, schema string
}

// createDatabase makes an empty place for a world, in PostgreSQL if there is a URL.
func createDatabase(ctx context.Context, url string) (database, error) {
	if url == "" {
		dir, err := os.MkdirTemp("", "realm")
		return database{file: filepath.Join(dir, "realm.db")}, err
	}
	if !strings.HasPrefix(url, "postgres://") && !strings.HasPrefix(url, "postgresql://") {
		return database{}, errors.New("--db takes a URL that starts with postgres://; leave it out to use SQLite")
	}
	db := database{url: url, schema: "realm_" + strings.ToLower(rand.Text())}
	return db, db.exec(ctx, "CREATE SCHEMA "+db.schema)
}

// remove deletes all that the run has stored.
func (db database) remove() error {
	if db.url == "" {
		return os.RemoveAll(filepath.Dir(db.file))
	}
	return db.exec(context.Background(), "DROP SCHEMA "+db.schema+" CASCADE")
}

func (db database) exec(ctx context.Context, statement string) error {
	ctx, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	conn, err := pgx.Connect(ctx, db.url)
	if err == nil {
		defer conn.Close(ctx)
		_, err = conn.Exec(context.WithoutCancel(ctx), statement) // interrupted, it could leave a schema behind
	}
	if err != nil {
		return fmt.Errorf("%s: %w", statement, err)
	}
	return nil
}

func (db database) String() string {
	if db.url == "" {
		return "SQLite (" + db.file + ")"
	}
	return "PostgreSQL (schema " + db.schema + ")"
}

// at calls fn with the place of the store.
func (db database) at(ctx context.Context, fn func(custody.Database) error) error {
	place := sqlite.File(db.file)
	if db.url != "" {
		// Without a schema to choose, this would be postgres.URL(db.url).
		config, err := pgxpool.ParseConfig(db.url)
		if err != nil {
			return err
		}
		config.ConnConfig.RuntimeParams["search_path"] = db.schema
		pool, err := pgxpool.NewWithConfig(ctx, config)
		if err != nil {
			return err
		}
		defer pool.Close()
		place = postgres.Pool(pool)
	}
	return fn(place)
}

// use opens the world for fn. Closing the store afterwards saves and releases every player that it holds.
func (db database) use(ctx context.Context, server string, fn func(*world) error) error {
	return db.at(ctx, func(place custody.Database) error { return useWorld(ctx, place, server, fn) })
}

func useWorld(ctx context.Context, place custody.Database, server string, fn func(*world) error) error {
	store, err := custody.Open(ctx, place, custody.Options{
		Server:        server,
		Lease:         2 * time.Second, // short, so that the crash is over quickly
		Autosave:      time.Second,
		SlowThreshold: 10 * time.Second, // logins wait out the dead zone's lease, which is no news here
	})
	if err != nil {
		return err
	}
	w, err := newWorld(store)
	if err == nil {
		err = fn(w)
	}
	return errors.Join(err, store.Close())
}
