package torture

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// script writes a history by hand, over the accounts x and y. A value is named by its stamp, and each begins as 0.
type script struct {
	history []*entry
	clock   int64
}

func value(stamp int64) state { return (&account{Stamp: stamp}).state() }

func (s *script) tick() int64 { s.clock++; return s.clock }

// call logs an operation that has no attempt, and returns its number.
func (s *script) call(name, outcome string, t touch) int64 {
	op := s.tick()
	s.history = append(s.history, &entry{Op: op, Name: name, Call: op, At: s.tick(), Outcome: outcome, Touches: []touch{t}})
	return op
}

func (s *script) claim(id string, seen int64) int64 {
	return s.call(opClaim, acknowledged, touch{ID: id, Before: value(seen)})
}

// write logs an operation with one attempt, and returns that and its result. Without an outcome, the client died.
func (s *script) write(name, outcome string, stamp int64, touches ...touch) (attempt, result *entry) {
	op := s.tick()
	attempt = &entry{Op: op, Name: name, Call: op, At: s.tick(), Stamp: stamp, Touches: touches}
	result = &entry{Op: op, Name: name, Call: op, At: s.tick(), Outcome: outcome}
	if s.history = append(s.history, attempt); outcome != "" {
		s.history = append(s.history, result)
	}
	return attempt, result
}

func wrote(id string, session, before, after int64) touch {
	return touch{ID: id, Session: session, Before: value(before), After: value(after)}
}

func TestCheck(t *testing.T) {
	const ok, tx = acknowledged, "trade"
	for name, c := range map[string]struct {
		x, y int64 // the stamps at the end
		want string
		play func(*script)
	}{
		"a crash may lose unsaved updates": {1, 0, "", func(s *script) {
			a := s.claim("x", 0)
			s.write(opUpdate, ok, 1, wrote("x", a, 0, 1))
			s.call("get", ok, touch{ID: "x", Before: value(0)})
			s.call(opSave, ok, touch{ID: "x", Session: a})
			s.write(opUpdate, ok, 2, wrote("x", a, 1, 2))
			s.claim("x", 1)
		}},
		"an unknown outcome may go either way": {1, 0, "", func(s *script) {
			s.write(tx, unknown, 1, wrote("x", 0, 0, 1))
			s.write(tx, "", 2, wrote("y", 0, 0, 2))
		}},
		"invented value":       {7, 0, "nobody wrote", func(*script) {}},
		"acknowledged, absent": {0, 0, "is absent", func(s *script) { s.write(tx, ok, 1, wrote("x", 0, 0, 1)) }},
		"refused, present":     {1, 0, "told otherwise", func(s *script) { s.write(tx, "unavailable", 1, wrote("x", 0, 0, 1)) }},
		"half a trade": {1, 0, "only 1 of the 2", func(s *script) {
			s.write(tx, "", 1, wrote("x", 0, 0, 1), wrote("y", 0, 0, 1))
		}},
		"applied twice": {2, 0, "ran again", func(s *script) {
			first, _ := s.write(tx, "", 1, wrote("x", 0, 0, 1))
			_, result := s.write(tx, ok, 2, wrote("x", 0, 1, 2))
			first.Op = result.Op
		}},
		"saved update lost": {0, 0, "is absent", func(s *script) {
			a := s.claim("x", 0)
			s.write(opUpdate, ok, 1, wrote("x", a, 0, 1))
			s.call(opSave, ok, touch{ID: "x", Session: a})
		}},
		"handoff loses an update": {0, 0, "is absent", func(s *script) {
			a := s.claim("x", 0)
			s.write(opUpdate, ok, 1, wrote("x", a, 0, 1))
			s.call(noteEnd, "handed_off", touch{ID: "x", Session: a})
		}},
		"displaced holder": {1, 0, "displaced", func(s *script) {
			a := s.claim("x", 0)
			s.claim("x", 0)
			s.write(tx, ok, 1, wrote("x", a, 0, 1))
		}},
		"displaced lease": {0, 1, "displaced", func(s *script) {
			a := s.claim("x", 0)
			s.claim("x", 0)
			attempt, _ := s.write(tx, ok, 1, wrote("y", 0, 0, 1))
			attempt.Asserted = a
		}},
		"once twice": {1, 2, "committed twice", func(s *script) {
			first, _ := s.write("once", "", 1, wrote("x", 0, 0, 1))
			second, _ := s.write("once", "", 2, wrote("y", 0, 0, 2))
			first.Key, second.Key = "k", "k"
		}},
		"once with another result": {0, 0, "returned 9", func(s *script) {
			attempt, result := s.write("once", ok, 1, wrote("x", 0, 0, 1))
			attempt.Key, result.Key, result.Stamp = "k", "k", 9
		}},
		"letter lost": {1, 0, "arrived 0 times", func(s *script) {
			attempt, _ := s.write("send", ok, 1, wrote("x", 0, 0, 1))
			attempt.Sent = true
		}},
		"write skew": {1, 2, "no serial order", func(s *script) {
			s.write(tx, "", 1, wrote("x", 0, 0, 1), touch{ID: "y", Before: value(0)})
			s.write(tx, "", 2, wrote("y", 0, 0, 2), touch{ID: "x", Before: value(0)})
		}},
		"stale read": {1, 0, "not linearizable", func(s *script) {
			s.write(tx, ok, 1, wrote("x", 0, 0, 1))
			s.call("get", ok, touch{ID: "x", Before: value(0)})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			var s script
			c.play(&s)
			first := world{accounts: map[string]*account{"x": {}, "y": {}}}
			last := world{accounts: map[string]*account{"x": {Stamp: c.x}, "y": {Stamp: c.y}}}
			if err := check(first, last, s.history); c.want == "" {
				require.NoError(t, err)
			} else {
				require.ErrorIs(t, err, ErrViolation)
				require.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestBalance(t *testing.T) {
	rich := &account{Purse: int64(len(records)) * startingGold}
	for item := range len(records) * itemsEach {
		rich.Bag = append(rich.Bag, int64(item))
	}
	with := func(letter account) error {
		return world{accounts: map[string]*account{"x": rich}, letters: []*account{&letter}}.balance(len(records))
	}
	require.NoError(t, with(account{}))
	require.ErrorContains(t, with(account{Stash: 1}), "gold")
	require.ErrorContains(t, with(account{Worn: []int64{3}}), "item 3 exists 2 times")
	rich.Bag = rich.Bag[1:]
	require.ErrorContains(t, with(account{}), "item 0 exists 0 times")
}
