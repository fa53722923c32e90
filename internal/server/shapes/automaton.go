package shapes

import (
	"fmt"
	"regexp/syntax"
	"slices"
	"sync"
	"unicode"

	pb "github.com/custody/custody/proto/custody/v1"
)

// A pattern goes to clients as an automaton, because their regular expressions differ in meaning, backtrack, and overflow the stack.

// maxStates and maxMoves bound an automaton, which can be exponentially larger than its pattern.
const (
	maxStates = 512
	maxMoves  = 4096
)

// timeStates accepts the times of RFC 3339.
var timeStates = sync.OnceValue(func() []*pb.TextState {
	const (
		day   = `\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)`
		fours = `(0[48]|[2468][048]|[13579][26])`
		leap  = `(\d\d` + fours + `|` + fours + `00|0000)-02-29`
		clock = `([01]\d|2[0-3]):[0-5]\d`
	)
	return automaton(`^(` + day + `|` + leap + `)[Tt]` + clock + `:([0-5]\d|60)(\.\d+)?([Zz]|[+-]` + clock + `)$`)
})

// automaton returns the states that accept the strings in which a pattern finds a match. It returns nil if they would be
// too many, or if the pattern looks for the edges of words or lines.
func automaton(pattern string) []*pb.TextState {
	parsed, err := syntax.Parse(`(?s:.*)(?:`+pattern+`)(?s:.*)`, syntax.Perl)
	if err != nil {
		return nil
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil || slices.ContainsFunc(program.Inst, func(i syntax.Inst) bool {
		return i.Op == syntax.InstEmptyWidth && syntax.EmptyOp(i.Arg)&^(syntax.EmptyBeginText|syntax.EmptyEndText) != 0
	}) {
		return nil
	}
	var states []*pb.TextState
	sets, numbers, moves := [][]uint32{{uint32(program.Start)}}, map[string]int32{}, 0
	for at := syntax.EmptyBeginText; len(states) < len(sets); at = 0 {
		set := sets[len(states)]
		readers, _ := follow(program, set, at)
		state := new(pb.TextState)
		_, state.Accepts = follow(program, set, at|syntax.EmptyEndText)
		edges := edgesOf(readers)
		for i, first := range edges[:len(edges)-1] {
			var next []uint32
			for _, reader := range readers {
				if reader.Op == syntax.InstRuneAny || reader.MatchRune(first) {
					next = append(next, reader.Out)
				}
			}
			slices.Sort(next)
			name := fmt.Sprint(slices.Compact(slices.Clone(next)))
			if numbers[name] == 0 {
				numbers[name], sets = int32(len(sets)), append(sets, next)
			}
			if n := len(state.Moves); n > 0 && state.Moves[n-1] == numbers[name] {
				state.Moves[n-2] = edges[i+1] - 1
			} else {
				state.Moves, moves = append(state.Moves, first, edges[i+1]-1, numbers[name]), moves+1
			}
		}
		if states = append(states, state); len(sets) > maxStates || moves > maxMoves {
			return nil
		}
	}
	return trim(states)
}

// follow returns the instructions that read a code point, and whether there is a match, after those that read none.
func follow(program *syntax.Prog, set []uint32, at syntax.EmptyOp) (readers []*syntax.Inst, matched bool) {
	seen := map[uint32]bool{}
	for pending := slices.Clone(set); len(pending) > 0; pending = pending[1:] {
		if seen[pending[0]] {
			continue
		}
		seen[pending[0]] = true
		switch i := &program.Inst[pending[0]]; i.Op {
		case syntax.InstAlt, syntax.InstAltMatch:
			pending = append(pending, i.Out, i.Arg)
		case syntax.InstCapture, syntax.InstNop:
			pending = append(pending, i.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(i.Arg)&^at == 0 {
				pending = append(pending, i.Out)
			}
		case syntax.InstMatch:
			matched = true
		case syntax.InstFail:
		default:
			readers = append(readers, i)
		}
	}
	return readers, matched
}

// edgesOf returns the code points at which what any of the instructions makes of one can change, ascending.
func edgesOf(readers []*syntax.Inst) []rune {
	edges := []rune{0, unicode.MaxRune + 1}
	for _, reader := range readers {
		for i, r := range reader.Rune {
			edges = append(edges, r+rune(i%2))
		}
		if len(reader.Rune) == 1 { // a literal, perhaps in any case
			edges = append(edges, reader.Rune[0]+1)
			for r := unicode.SimpleFold(reader.Rune[0]); r != reader.Rune[0]; r = unicode.SimpleFold(r) {
				edges = append(edges, r, r+1)
			}
		}
	}
	slices.Sort(edges)
	return slices.Compact(edges)
}

// trim removes the moves to states from which nothing is accepted. In a pattern that is anchored, most are such.
func trim(states []*pb.TextState) []*pb.TextState {
	useful := make([]bool, len(states))
	for changed := true; changed; {
		changed = false
		for n, state := range states {
			leads := state.Accepts
			for move := range slices.Chunk(state.Moves, 3) {
				leads = leads || useful[move[2]]
			}
			changed, useful[n] = changed || leads != useful[n], leads
		}
	}
	for _, state := range states {
		var moves []int32
		for move := range slices.Chunk(state.Moves, 3) {
			if useful[move[2]] {
				moves = append(moves, move...)
			}
		}
		state.Moves = moves
	}
	return states
}
