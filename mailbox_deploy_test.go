package custody_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/custodytest"
)

type migrations = []func(map[string]json.RawMessage) error

func rename(from, to string) func(map[string]json.RawMessage) error {
	return func(members map[string]json.RawMessage) error {
		members[to] = members[from]
		delete(members, from)
		return nil
	}
}

type post struct {
	*testing.T
	store   *custody.Store
	players *custody.Kind[struct{ Gold int }]
}

func newPost(t *testing.T) post {
	store := custodytest.Open(t)
	p := post{t, store, plainKind[struct{ Gold int }](store)}
	sure(p.players.Create(t.Context(), "ada", struct{ Gold int }{}))
	return p
}

func giftsOf[M any](p post, m ...func(map[string]json.RawMessage) error) *custody.Mailbox[M] {
	return sure(custody.NewMailbox[M](p.players, "gifts", custody.MailboxOptions{Migrations: m}))
}

func mailTo[M any](p post, box *custody.Mailbox[M], m M) (id string) {
	require.NoError(p, p.store.Tx(p.Context(), func(ctx context.Context) (err error) {
		id, err = box.Send(ctx, "ada", m)
		return err
	}))
	return id
}

// readAll returns the values of the letters that can be read, and the errors of the others by ID.
func readAll[M any](p post, box *custody.Mailbox[M]) (values []M, unread map[string]error) {
	unread = map[string]error{}
	for letter, err := range box.List(p.Context(), "ada") {
		if err == nil {
			values = append(values, letter.Value)
			continue
		}
		require.ErrorIs(p, err, custody.ErrSchema)
		unread[letter.ID] = err
	}
	return values, unread
}

func TestLettersAreMigratedFromTheirOwnSchema(t *testing.T) {
	type first struct{ Coins int }
	type second struct{ Gold int }
	p := newPost(t)
	older, newer := giftsOf[first](p), giftsOf[second](p, rename("Coins", "Gold"))
	b, a := mailTo(p, newer, second{7}), mailTo(p, older, first{5})

	values, unread := readAll(p, newer)
	assert.ElementsMatch(t, []second{{5}, {7}}, values)
	assert.Empty(t, unread)

	old, unread := readAll(p, older)
	assert.Equal(t, []first{{5}}, old)
	assert.ErrorContains(t, unread[b], "schema 1")

	require.NoError(t, p.store.Tx(t.Context(), func(ctx context.Context) error {
		_, err := older.Take(ctx, "ada", b)
		require.ErrorIs(t, err, custody.ErrSchema)
		gift, err := newer.Take(ctx, "ada", a)
		assert.Equal(t, second{5}, gift)
		return err
	}))
	values, _ = readAll(p, newer)
	assert.Equal(t, []second{{7}}, values)
}

func TestLetterThatIsNoObjectMigratesAsValue(t *testing.T) {
	p := newPost(t)
	mailTo(p, giftsOf[int](p), 5)
	quote := func(m map[string]json.RawMessage) error {
		m["value"] = fmt.Appendf(nil, `"%s gold"`, m["value"])
		return nil
	}
	texts, _ := readAll(p, giftsOf[string](p, quote))
	assert.Equal(t, []string{"5 gold"}, texts)
	mailTo(p, giftsOf[string](p, quote), "a rose")
	structs, _ := readAll(p, giftsOf[struct{ Text string }](p, quote, rename("value", "Text")))
	assert.ElementsMatch(t, []struct{ Text string }{{"5 gold"}, {"a rose"}}, structs)
}

func TestBadLetterMigrationCostsOnlyItsLetter(t *testing.T) {
	type gift struct{ Gold int }
	p := newPost(t)
	box := giftsOf[gift](p, func(m map[string]json.RawMessage) error {
		switch string(m["Gold"]) {
		case "1":
			panic("oops")
		case "2":
			return assert.AnError
		case "3":
			m["Gold"] = []byte(`3,"Gold":4`)
		}
		return nil
	})
	for gold := range 4 {
		mailTo(p, giftsOf[gift](p), gift{gold + 1})
	}
	values, unread := readAll(p, box)
	assert.Equal(t, []gift{{4}}, values)
	require.Len(t, unread, 3)

	for id := range unread {
		require.NoError(t, p.store.Tx(t.Context(), func(ctx context.Context) error { return box.Discard(ctx, "ada", id) }))
	}
	values, unread = readAll(p, box)
	assert.Len(t, values, 1)
	assert.Empty(t, unread)

	_, err := custody.NewMailbox[gift](p.players, "gifts", custody.MailboxOptions{Migrations: migrations{nil}})
	assert.ErrorIs(t, err, custody.ErrInvalid)
}

func TestNewFieldInLetterIsKeptOrRefused(t *testing.T) {
	type newer struct{ Gold, Gems int }
	type keeper struct {
		custody.Unknown
		Gold int
	}
	p := newPost(t)
	id := mailTo(p, giftsOf[newer](p), newer{5, 2})
	_, unread := readAll(p, giftsOf[struct{ Gold int }](p))
	assert.ErrorContains(t, unread[id], "custody.Unknown")

	kept, _ := readAll(p, giftsOf[keeper](p))
	mailTo(p, giftsOf[keeper](p), kept[0])
	values, _ := readAll(p, giftsOf[newer](p))
	assert.Equal(t, []newer{{5, 2}, {5, 2}}, values)
}

func TestMailboxesAreThoseWithLetters(t *testing.T) {
	p := newPost(t)
	assert.Empty(t, sure(p.players.Mailboxes(t.Context(), "ada")))
	sure(p.players.Create(t.Context(), "ada2", struct{ Gold int }{}))
	require.NoError(t, p.store.Tx(t.Context(), func(ctx context.Context) error {
		for name, letters := range map[string]int{"a": 150, "a-b": 1, "a0": 70, "é": 1} {
			for range letters {
				sure(sure(custody.NewMailbox[int](p.players, name)).Send(ctx, "ada", 1))
			}
		}
		_, err := giftsOf[int](p).Send(ctx, "ada2", 1)
		return err
	}))
	assert.Equal(t, []string{"a", "a-b", "a0", "é"}, sure(p.players.Mailboxes(t.Context(), "ada")))
	_, err := p.players.Mailboxes(t.Context(), "")
	assert.ErrorIs(t, err, custody.ErrInvalid)
}
