package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const scene = `alice logs in
bob logs in
carol logs in
alice gives bob her sword
everyone gains 100 XP, and a periodic save begins
bob gains 50 more and logs out before that save lands
the periodic save writes 2 of 3 characters
stored: alice 100 XP, bob 150 XP and a sword of damage 9, carol 100 XP
a late trade by bob is refused
alice gains 1 more and logs out
carol gains 1 more and logs out
stored: alice 101 XP, bob 150 XP and a sword of damage 9, carol 101 XP
`

func plays(t *testing.T, url string) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), url, &out))
	require.Equal(t, scene, out.String())
}

func TestOnSQLite(t *testing.T) { plays(t, "") }

func TestTwiceOnPostgres(t *testing.T) {
	url := testbed.Postgres(t)
	plays(t, url)
	plays(t, url)
}
