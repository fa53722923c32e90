package record

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzKey(f *testing.F) {
	f.Add("player", "alice", "gifts", "1", "player/alice2")
	f.Add("player", "a/gifts", "", "x/y", "player/a")
	f.Add("k", "\U0010FFFF", "é", "", "k/\U0010FFFF\U0010FFFF")
	f.Add("k", "\uD7FF", "box", "7:k/a", "k/\uE000")
	f.Add("k", "", "b", "1", "$mail/99999999999999999999:x/y/z")
	f.Add("k", "\x7f", "b", "1", "$mail/-1:x/y/z")
	f.Add("k", "a", "b", "1", "$mail/3:k/a")
	f.Fuzz(func(t *testing.T, kind, id, mailbox, letterID, text string) {
		other := Key(text)
		require.True(t, 0 <= other.Bucket() && other.Bucket() < Buckets, "any text has a bucket")
		if strings.Contains(kind+mailbox, "/") || strings.HasPrefix(kind, "$") {
			return
		}
		k := NewKey(kind, id)
		gotKind, gotID := k.Split()
		require.Equal(t, []string{kind, id}, []string{gotKind, gotID})
		_, _, _, ok := k.Letter()
		require.False(t, ok)

		letter := k.Mailbox(mailbox) + Key(letterID)
		to, gotMailbox, gotID, ok := letter.Letter()
		require.True(t, ok)
		require.Equal(t, []string{string(k), mailbox, letterID}, []string{string(to), gotMailbox, gotID})
		require.Equal(t, k.Bucket(), letter.Bucket())
		require.True(t, strings.HasPrefix(string(letter), string(k.Mail())))
		require.Equal(t, k == other, strings.HasPrefix(string(letter), string(other.Mail())))

		if utf8.ValidString(string(k)) && utf8.ValidString(text) {
			end := k.End()
			require.True(t, utf8.ValidString(string(end)))
			require.Less(t, k+other, end)
			require.Equal(t, strings.HasPrefix(text, string(k)), k <= other && other < end)
		}
	})
}

func TestEnd(t *testing.T) {
	for k, want := range map[Key]Key{"": "", "\U0010FFFF": "", "a/": "a0", "a\U0010FFFF": "b", "\uD7FF": "\uE000"} {
		assert.Equal(t, want, k.End())
	}
}

// Buckets are stored, so a change of hash would strand every record. These are the published XXH64 test values.
func TestBucketIsXXH64(t *testing.T) {
	assert.EqualValues(t, 0xef46db3751d8e999%Buckets, Key("").Bucket())
	assert.EqualValues(t, 0xd24ec4f1a98c6e5b%Buckets, Key("a").Bucket())
}
