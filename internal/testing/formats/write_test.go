package formats

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
)

var write = flag.Bool("write", false, "write the fixtures of the current format")

// psqlOnly matches the comments and the psql commands in a dump.
var psqlOnly = regexp.MustCompile(`(?m)^(--|\\).*\n|^\n`)

func TestWriteFixtures(t *testing.T) {
	if !*write {
		t.Skip("it runs only with -write")
	}
	dir := filepath.Join("testdata", strconv.Itoa(engine.Format))
	require.NoError(t, os.Mkdir(dir, 0o755), "a released format's fixtures are never written again")

	path := filepath.Join(t.TempDir(), "store.db")
	fill(t, sqlite.File(path), filepath.Join(dir, "sqlite.token"))
	require.NoError(t, sqlite.Backup(t.Context(), path, filepath.Join(dir, "store.sqlite")))

	url := testbed.Postgres(t)
	fill(t, postgres.URL(url), filepath.Join(dir, "postgres.token"))
	dump, err := exec.Command("pg_dump", "--inserts", "--no-owner", "--no-toast-compression", url).Output()
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "postgres.sql"), psqlOnly.ReplaceAll(dump, nil), 0o644))
}

// fill stores one of everything, and leaves the store open, as a server that is about to crash would.
func fill(t *testing.T, db custody.Database, tokenFile string) {
	ctx, g := t.Context(), openGame(t, db, "crashed")
	for id, h := range heroes() {
		_, err := g.heroes.Create(ctx, id, h)
		require.NoError(t, err)
	}
	gone, err := g.heroes.Create(ctx, "gone", hero{})
	require.NoError(t, err)
	require.NoError(t, g.heroes.Delete(ctx, gone))
	_, err = g.heroes.Claim(ctx, "held")
	require.NoError(t, err)
	_, err = custody.Once(ctx, g.store, "order-1", order, func(ctx context.Context) (int, error) {
		for _, gift := range gifts {
			if _, err := g.gifts.Send(ctx, oddID, gift); err != nil {
				return 0, err
			}
		}
		return 42, nil
	})
	require.NoError(t, err)

	c := openCore(t, db)
	operator := admin.New(c)
	read, err := operator.Get(ctx, "hero", "plain")
	require.NoError(t, err)
	_, err = operator.Edit(ctx, admin.Edit{
		Kind: "hero", ID: "plain", Read: read.Read, Parts: []record.Part{{Name: "Gold", Data: []byte("7")}}, By: admin.By{Actor: "support"},
	})
	require.NoError(t, err)
	secret, err := auth.New(c).Create(ctx, "zone", auth.Server)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(tokenFile, []byte(secret), 0o644))
}
