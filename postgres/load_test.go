package postgres

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/testing/testbed"
)

func TestAPageThatChangesWhileItIsReadIsNotTheLast(t *testing.T) {
	t.Parallel()
	purge := func(prev engine.Op) engine.Op {
		return engine.Op{Key: prev.Key, Mode: engine.Purge, Version: prev.Next.Version, Token: prev.Next.Token}
	}
	dbURL := testbed.Postgres(t)
	for prefix, sharded := range map[record.Key]bool{"plain/": false, "sharded/": true} {
		w := newWriter(t, source{dsn: dbURL, byBucket: sharded})
		ops := map[string]engine.Op{}
		for _, id := range []string{"a", "b", "c", "d", "e", "f"} {
			ops[id] = create(prefix+record.Key(id), kilobyte)
			if id == "e" {
				ops[id] = create(prefix+"e", bytes.Repeat([]byte("1"), engine.PageBytes+1))
			}
			w.apply(ops[id])
		}
		// expect reads a page, with changes between the listing of its heads and the load of their parts.
		expect := func(after record.Key, limit int, want record.Key, more bool, changes ...engine.Op) {
			t.Helper()
			rd := w.Engine.(*store).reader()
			read := rd.read
			rd.read = func(ctx context.Context, statements ...statement) error {
				err := read(ctx, statements...)
				for ; len(changes) > 0; changes = changes[1:] {
					w.apply(changes[0])
				}
				return err
			}
			page, err := rd.Scan(t.Context(), engine.Range{Prefix: prefix, After: prefix + after, Parts: true, Limit: limit})
			require.NoError(t, err)
			require.Len(t, page.Records, 1)
			require.Equal(t, prefix+want, page.Last())
			require.Equal(t, more, page.More)
		}
		expect("", 2, "b", true, purge(ops["a"]))
		expect("b", 1, "d", true, purge(ops["c"]))
		expect("d", 10, "e", true, save(ops["e"], kilobyte))
		expect("e", 10, "f", false)
	}
}
