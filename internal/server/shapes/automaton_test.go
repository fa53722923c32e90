package shapes

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/codec"
	pb "github.com/custody/custody/proto/custody/v1"
)

func accepts(states []*pb.TextState, text string) bool {
	state := states[0]
	for _, r := range text {
		moves := slices.Collect(slices.Chunk(state.Moves, 3))
		i := slices.IndexFunc(moves, func(move []int32) bool { return move[0] <= r && r <= move[1] })
		if i < 0 {
			return false
		}
		state = states[moves[i][2]]
	}
	return state.Accepts
}

func TestAnAutomatonAgreesWithItsPattern(t *testing.T) {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune("ab1258-=Kk\u212a\n😀")
	for _, pattern := range []string{``, `^$`, `a`, `^a|b$`, `^[a-z]{2,3}$`, `(?i)^k+`, `^.$`, `[^a]b*$`, `^(ab|a)*=?$`, `😀.`, codec.IntegerPattern(8, true)} {
		states, re, matched := automaton(pattern), regexp.MustCompile(pattern), 0
		require.NotNil(t, states, pattern)
		for range 3000 {
			text := make([]rune, random.IntN(5))
			for i := range text {
				text[i] = letters[random.IntN(len(letters))]
			}
			want := re.MatchString(string(text))
			require.Equal(t, want, accepts(states, string(text)), "%s on %q", pattern, string(text))
			if want {
				matched++
			}
		}
		assert.Positive(t, matched, pattern)
	}
	assert.NotNil(t, automaton(codec.IntegerPattern(64, true)))
	for _, pattern := range []string{`\bword\b`, `(?m)^a$`, `a[ab]{20}$`} {
		assert.Nil(t, automaton(pattern), pattern)
	}
}

func TestTimesFollowTheCalendar(t *testing.T) {
	for _, year := range []int{0, 1900, 2000, 2023, 2024, 2100} {
		for day := range 14 * 33 {
			text := fmt.Sprintf("%04d-%02d-%02dT23:59:59.5+05:30", year, day/33, day%33)
			_, err := time.Parse(time.RFC3339, text)
			require.Equal(t, err == nil, accepts(timeStates(), text), text)
		}
	}
}
