package history

import (
	"flag"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestNotesAreWhatTheirTagsSay(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	rapid.Check(t, func(t *rapid.T) {
		point := rapid.Make[Point]().Draw(t, "point")
		want, err := json.Marshal(point)
		require.NoError(t, err)
		require.Equal(t, string(want), string(point.Encode()))

		commit := rapid.Make[Commit]().Draw(t, "commit")
		for i := range commit.Members {
			commit.Members[i].Key += "k" // no key is empty
		}
		want, err = json.Marshal(commit)
		require.NoError(t, err)
		note, err := commit.Note()
		require.NoError(t, err)
		require.Equal(t, string(want), string(note.Data))
	})
}
