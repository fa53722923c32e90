package main

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"path/filepath"

	"github.com/ncruces/go-sqlite3/driver"

	"github.com/custody/custody/sqlite"
)

const sqliteWriters = 512

// sqliteSetup gives the baseline the page size, durability, cache and length of log that Custody uses.
const sqliteSetup = `
PRAGMA page_size=2048; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA fullfsync=ON;
PRAGMA cache_size=-65536; PRAGMA wal_autocheckpoint=16384;
CREATE TABLE owners (id TEXT PRIMARY KEY, owner INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE parts (id TEXT NOT NULL, name TEXT NOT NULL, version INTEGER NOT NULL, data BLOB NOT NULL, PRIMARY KEY (id, name)) STRICT;`

func (s *site) file() string { return filepath.Join(s.dir, s.schema+".db") }

func custodySQLite(ctx context.Context, s *site) (*trial, error) {
	r, err := heldRealmIn(ctx, s, sqlite.File(s.file()), noAutosave, usual, s.scaled(sqliteWriters))
	if err != nil {
		return nil, err
	}
	t := r.saving()
	t.noWAL = true
	return t, nil
}

// plainSQLite has one connection: SQLite has one writer, and a queue for it beats a busy handler.
func plainSQLite(ctx context.Context, s *site) (*trial, error) {
	path := url.URL{Path: filepath.ToSlash(s.file())}
	db, err := driver.Open("file:" + path.EscapedPath() + "?_txlock=immediate")
	if err != nil {
		return nil, err
	}
	s.onClose(db.Close)
	db.SetMaxOpenConns(1)
	if _, err := db.ExecContext(ctx, sqliteSetup); err != nil {
		return nil, err
	}
	owner, ownerErr := db.PrepareContext(ctx, `SELECT owner FROM owners WHERE id = $1 AND owner = 1`)
	upsert, upsertErr := db.PrepareContext(ctx, upsertPart)
	if err := errors.Join(ownerErr, upsertErr); err != nil {
		return nil, err
	}
	write := func(tx *sql.Tx, id, name string, version int64, data []byte) error {
		done, err := tx.Stmt(upsert).Exec(id, name, version, data)
		if err != nil {
			return err
		}
		if n, err := done.RowsAffected(); n != 1 {
			return errors.Join(errRefused, err)
		}
		return nil
	}

	m := newMemory(usual, s.scaled(sqliteWriters))
	err = inTx(ctx, db, func(tx *sql.Tx) error {
		for i, id := range m.ids {
			names, parts, err := split(&m.values[i])
			if err == nil {
				_, err = tx.Exec(`INSERT INTO owners VALUES ($1, 1)`, id)
			}
			for k := 0; k < len(names) && err == nil; k++ {
				err = write(tx, id, names[k], 1, parts[k])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	save := func(ctx context.Context, i int) error {
		version, data, err := m.change(i, 1)
		if err != nil {
			return err
		}
		return m.note(i, 1, inTx(ctx, db, func(tx *sql.Tx) error {
			if err := tx.Stmt(owner).QueryRow(m.ids[i]).Scan(new(int64)); err != nil {
				return err
			}
			return write(tx, m.ids[i], m.part, version, data)
		}))
	}
	return &trial{workers: len(m.ids), noWAL: true, op: save, verify: func(ctx context.Context) error {
		rows, err := db.QueryContext(ctx, selectAll)
		if err != nil {
			return err
		}
		defer rows.Close()
		return m.audit(assemble[character](rows))
	}}, err
}

func inTx(ctx context.Context, db *sql.DB, fn func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
