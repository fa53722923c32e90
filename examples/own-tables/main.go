// Command own-tables plays a short scene in which a game keeps its state in its own tables, and Custody decides who
// may write them. zone.go has the code to copy.
//
//	go run ./examples/own-tables [--db postgres://...]
//
// Without --db it uses a temporary SQLite file. On PostgreSQL it leaves the tables demo_characters and demo_gear.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/custody/custody"
	"github.com/custody/custody/postgres"
	"github.com/custody/custody/sqlite"
	"github.com/custody/custody/table"
)

func main() {
	url := flag.String("db", "", "PostgreSQL `URL` (default: a temporary SQLite file)")
	flag.Parse()
	if err := run(context.Background(), *url, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, url string, out io.Writer) (err error) {
	db := postgres.URL(url)
	if url == "" {
		dir, err := os.MkdirTemp("", "own-tables")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		db = sqlite.File(filepath.Join(dir, "game.db"))
	}
	store, err := custody.Open(ctx, db, custody.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	if err := store.Write(ctx, func(ctx context.Context, q custody.Querier) error {
		_, err := q.ExecContext(ctx, schema(store.Dialect()))
		return err
	}); err != nil {
		return err
	}
	z, err := newZone(store)
	if err != nil {
		return err
	}
	// A tag on each name lets the scene be played again on the same database.
	tag := "#" + rand.Text()
	return play(ctx, z, tag, func(format string, args ...any) {
		fmt.Fprintln(out, strings.ReplaceAll(fmt.Sprintf(format, args...), tag, ""))
	})
}

func play(ctx context.Context, z *zone, tag string, say func(string, ...any)) error {
	var online []*player
	for _, name := range []string{"alice", "bob", "carol"} {
		if err := z.create(ctx, name+tag); err != nil {
			return err
		}
		p, err := z.login(ctx, name+tag)
		if err != nil {
			return err
		}
		online = append(online, p)
		say("%s logs in", p.Name)
	}
	alice, bob, carol := online[0], online[1], online[2]

	sword, err := z.items.Insert(ctx, item{Owner: alice.Name, Name: "sword", Stats: map[string]int{"damage": 9}})
	if err != nil {
		return err
	}
	if err := z.give(ctx, sword.ID, alice, bob); err != nil {
		return err
	}
	say("alice gives bob her sword")

	for _, p := range online {
		p.gain(100)
	}
	periodic := takeSnapshot(online...)
	say("everyone gains 100 XP, and a periodic save begins")
	bob.gain(50)
	if err := z.logout(ctx, bob); err != nil {
		return err
	}
	say("bob gains 50 more and logs out before that save lands")
	saved, err := z.save(ctx, periodic)
	if err != nil {
		return err
	}
	say("the periodic save writes %d of %d characters", saved, len(online))
	if err := report(ctx, z, online, say); err != nil {
		return err
	}

	if err := z.give(ctx, sword.ID, bob, carol); !errors.Is(err, custody.ErrLost) {
		return cmp.Or(err, errors.New("a trade went through for a player who had left"))
	}
	say("a late trade by bob is refused")

	for _, p := range []*player{alice, carol} {
		p.gain(1)
		if err := z.logout(ctx, p); err != nil {
			return err
		}
		say("%s gains 1 more and logs out", p.Name)
	}
	return report(ctx, z, online, say)
}

// report says what the database holds.
func report(ctx context.Context, z *zone, players []*player, say func(string, ...any)) error {
	var stored []string
	for _, p := range players {
		row, err := z.characters.Get(ctx, p.Name)
		if err != nil {
			return err
		}
		items, err := z.items.List(ctx, table.Where{"owner": p.Name})
		if err != nil {
			return err
		}
		line := fmt.Sprintf("%s %d XP", row.Name, row.XP)
		for _, it := range items {
			line += fmt.Sprintf(" and a %s of damage %d", it.Name, it.Stats["damage"])
		}
		stored = append(stored, line)
	}
	say("stored: %s", strings.Join(stored, ", "))
	return nil
}
