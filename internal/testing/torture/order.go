package torture

import (
	"slices"

	"github.com/anishathalye/porcupine"
)

// edges are an attempt's place in the graph of what must come before what.
type edges struct {
	after []*try
	mark  mark
}

type mark uint8

const (
	unseen mark = iota
	open
	closed
)

func (t *try) follows(earlier *try) {
	if earlier != t {
		t.after = append(t.after, earlier)
	}
}

// committed reports whether the attempt took effect, or only read and was acknowledged.
func (t *try) committed() bool { return t.present > 0 || t.due != never }

// checkSerializable orders the committed attempts by what they read and wrote, across records, and looks for a cycle.
func (c *checker) checkSerializable() {
	for _, t := range c.tries {
		if !t.committed() {
			continue
		}
		for _, touch := range t.Touches {
			ch := c.chains[touch.ID]
			at, ok := ch.at[touch.Before]
			if !ok {
				c.report("%v read a value of %s that was never committed", t, touch.ID)
				return
			}
			if at > 0 {
				t.follows(ch.changes[at-1].try)
			}
			if at < len(ch.changes) {
				ch.changes[at].follows(t)
			}
		}
	}
	for _, t := range c.tries {
		if cycle := t.cycle(nil); cycle != nil {
			c.report("no serial order fits these, each of which must follow the next: %v", cycle[:min(len(cycle), 12)])
			return
		}
	}
}

// cycle searches depth first from the end of path.
func (t *try) cycle(path []*try) []*try {
	switch t.mark {
	case open:
		return path[slices.Index(path, t):]
	case unseen:
		t.mark, path = open, append(path, t)
		for _, earlier := range t.after {
			if cycle := earlier.cycle(path); cycle != nil {
				return cycle
			}
		}
		t.mark = closed
	}
	return nil
}

// narrow moves each write's call past those of the operations that must precede it, since no value recurs.
// That rules out no order, and spares the search from backing out of every update that it took too early.
func narrow(history []porcupine.Operation, ch *chain) {
	writes, reads := make([]*porcupine.Operation, len(ch.changes)), map[state]int64{}
	for i, op := range history {
		if t := op.Input.(*touch); t.After != 0 {
			writes[ch.at[t.After]-1] = &history[i]
		} else {
			reads[t.Before] = max(reads[t.Before], op.Call)
		}
	}
	var floor int64
	for i, w := range writes {
		w.Call = min(max(w.Call, floor+1, reads[ch.changes[i].Before]+1), w.Return)
		floor = w.Call
	}
}

// checkLinearizable has porcupine check each record and vault as a register, in real time. A write whose outcome was
// unknown takes part if its chain shows it. An update may take effect at any time until it was promised to be durable.
func (c *checker) checkLinearizable() {
	histories := map[string][]porcupine.Operation{}
	add := func(touches []touch, call, done int64) {
		for i, t := range touches {
			if t.Before != 0 {
				histories[t.ID] = append(histories[t.ID], porcupine.Operation{Input: &touches[i], Call: call, Return: done})
			}
		}
	}
	for _, t := range c.tries {
		if t.committed() {
			add(t.Touches, t.Call, t.due)
		}
	}
	for _, op := range c.operations {
		if op.outcome() == acknowledged {
			add(op.result.Touches, op.result.Call, op.result.At)
		}
	}
	for id, history := range histories {
		narrow(history, c.chains[id])
		register := porcupine.Model{
			Init: func() any { return c.first.accounts[id].state() },
			Step: func(current, input, _ any) (bool, any) {
				t := input.(*touch)
				if t.Before != current || t.After == 0 {
					return t.Before == current, current
				}
				return true, t.After
			},
		}
		switch porcupine.CheckOperationsTimeout(register, history, patience) {
		case porcupine.Illegal:
			c.report("the history of %s is not linearizable", id)
		case porcupine.Unknown:
			c.report("no linearization of the history of %s was found in %v", id, patience)
			return
		}
	}
}
