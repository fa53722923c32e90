package core_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/lease"
	"github.com/custody/custody/internal/record"
)

// FuzzParseLease shows that a lease has one spelling, and that no text yields one for a record that a game cannot name.
func FuzzParseLease(f *testing.F) {
	good := lease.Lease{Key: "player/ada", Token: 0xabcdef}.String()
	for _, text := range []string{
		good, good + " ", good + "0", good + ".", strings.ToUpper(good), strings.Replace(good, "c1.", "c1.0", 1), "", "c1...",
		lease.Lease{Key: "player/ada"}.String(), lease.Lease{Key: "$once/k", Token: 1}.String(),
		lease.Lease{Key: "player", Token: 1}.String(), lease.Lease{Key: "player/\xff", Token: -1}.String(), strings.Repeat("\x00", 4000),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		l, err := lease.ParseLease(text)
		if err != nil {
			require.ErrorIs(t, err, fault.Invalid)
			require.Zero(t, l)
			require.Less(t, len(err.Error()), 1000, "the error must not repeat long input")
			return
		}
		require.Equal(t, text, l.String())
		require.NotZero(t, l.Token)
		kind, id := l.Key.Split()
		require.True(t, validKind(kind) && validID(id))
	})
}

func validText(s string, limit int) bool {
	return len(s) <= limit && utf8.ValidString(s) && !strings.ContainsRune(s, 0)
}

func validID(id string) bool { return id != "" && validText(id, 256) }

func validKind(kind string) bool {
	return kind != "" && validText(kind, 64) && !strings.HasPrefix(kind, "$") && !strings.ContainsRune(kind, '/')
}

// FuzzRecordKey shows that exactly the documented names are accepted, and that each comes back from its key and its lease.
func FuzzRecordKey(f *testing.F) {
	for _, kind := range []string{"player", "", "$mail", "a/b", "a.b", strings.Repeat("k", 64), strings.Repeat("k", 65)} {
		for _, id := range []string{"ada", "", "a/b", "\x00", "\xc3", "\uFEFF é", strings.Repeat("é", 128), strings.Repeat("i", 257)} {
			f.Add(kind, id, int64(-1))
		}
	}
	f.Fuzz(func(t *testing.T, kind, id string, token int64) {
		key, err := record.KeyOf(kind, id)
		if !validKind(kind) || !validID(id) {
			require.ErrorIs(t, err, fault.Invalid)
			return
		}
		require.NoError(t, err)
		gotKind, gotID := key.Split()
		require.Equal(t, [2]string{kind, id}, [2]string{gotKind, gotID})
		if l := (lease.Lease{Key: key, Token: token}); token != 0 {
			parsed, err := lease.ParseLease(l.String())
			require.NoError(t, err)
			require.Equal(t, l, parsed)
		}
	})
}

// FuzzKindRange shows that a listing's bounds select the IDs asked for, and no record of another kind.
func FuzzKindRange(f *testing.F) {
	f.Add("p", "a", "", "p", "ab")
	f.Add("p", "", "", "p0", "a")
	f.Add("p", "", "a", "p", "a")
	f.Add("p", "\U0010FFFF", "", "p", "\U0010FFFFz")
	f.Add("p", "\uD7FF", "", "p", "\uE000")
	f.Add("p", "\xff", "\x00", "p", "a")
	f.Fuzz(func(t *testing.T, kind, prefix, after, otherKind, id string) {
		if !validKind(kind) || !validKind(otherKind) || !validID(id) {
			t.Skip()
		}
		r, err := core.KindRange(kind, prefix, after)
		if !validText(prefix, 256) || !validText(after, 256) {
			require.ErrorIs(t, err, fault.Invalid)
			return
		}
		require.NoError(t, err)
		key := record.NewKey(otherKind, id)
		require.Equal(t, otherKind == kind && strings.HasPrefix(id, prefix) && id > after, key >= r.Prefix && key < r.Prefix.End() && key > r.After)
	})
}

// FuzzLetterSent shows that any text may be given as a letter's ID, and that only one of the right shape has a time.
func FuzzLetterSent(f *testing.F) {
	for _, id := range []string{record.NewLetterID(), "", "7", strings.Repeat("f", 32), strings.Repeat("é", 16)} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		require.True(t, record.LetterSent(id).IsZero() || len(id) == 32)
	})
}
