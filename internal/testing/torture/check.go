package torture

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/custody/custody/internal/fault"
)

const (
	never         = math.MaxInt64
	maxViolations = 10
)

// operation is all that was logged of one call.
type operation struct {
	attempts []*try
	result   *entry // nil if the client died first
}

func (o *operation) outcome() string {
	if o.result == nil {
		return unknown
	}
	return o.result.Outcome
}

// try is an attempt, and what the checker has learned of it.
type try struct {
	*entry
	op      *operation
	present int   // in how many chains
	due     int64 // by when it was promised to be durable
	edges
}

func (t *try) String() string { return fmt.Sprintf("%s %d (attempt %d)", t.Name, t.Op, t.Stamp) }

// change is an attempt's write of one record.
type change struct {
	*try
	*touch
}

// chain is the values that a record really had. Since no value recurs, its last one leads back through them all.
type chain struct {
	changes []change
	at      map[state]int // how many changes came before each value
}

// tenure is a session.
type tenure struct {
	claim     *entry
	flushes   spans // calls that promised that the updates before them were durable
	displaced int64 // by when someone else was known to have claimed or written the record
}

// span is when a call began and when it returned.
type span struct{ call, done int64 }

// spans answers how soon a call that began after some moment had returned.
type spans []span

func newSpans(all []span) spans {
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.call, b.call) })
	for i := len(all) - 2; i >= 0; i-- {
		all[i].done = min(all[i].done, all[i+1].done)
	}
	return all
}

func (s spans) firstAfter(moment int64) int64 {
	i, _ := slices.BinarySearchFunc(s, moment+1, func(s span, call int64) int { return cmp.Compare(s.call, call) })
	if i == len(s) {
		return never
	}
	return s[i].done
}

// checker judges the history of one round.
type checker struct {
	first, last world
	operations  map[int64]*operation
	tries       []*try
	chains      map[string]*chain
	tenures     map[int64]*tenure
	violations  []error
}

// check returns the violations in a history that led from one world to the other.
func check(first, last world, history []*entry) error {
	c := &checker{first: first, last: last, operations: map[int64]*operation{}, chains: map[string]*chain{}, tenures: map[int64]*tenure{}}
	// Each step relies on what those before it have shown.
	for _, step := range []func(){
		func() { c.gather(history) }, c.traceChains, c.traceTenures, c.checkOutcomes,
		c.checkOnce, c.checkLetters, c.checkHolders, c.checkSerializable, c.checkLinearizable, c.checkPoints,
	} {
		if step(); len(c.violations) > 0 {
			break
		}
	}
	return errors.Join(c.violations...)
}

func (c *checker) report(format string, args ...any) {
	if len(c.violations) < maxViolations {
		c.violations = append(c.violations, violation(format, args...))
	}
}

func (c *checker) gather(history []*entry) {
	for _, e := range history {
		op := c.operations[e.Op]
		if op == nil {
			op = &operation{}
			c.operations[e.Op] = op
		}
		if e.Outcome == "" {
			t := &try{entry: e, op: op, due: never}
			op.attempts, c.tries = append(op.attempts, t), append(c.tries, t)
		} else if op.result = e; e.Detail != "" {
			c.report("%s %d failed in a way that no fault explains: %s", e.Name, e.Op, e.Detail)
		}
	}
}

func (c *checker) traceChains() {
	writers := make(map[state]change, len(c.tries))
	for _, t := range c.tries {
		for i := range t.Touches {
			if touch := &t.Touches[i]; touch.After != 0 {
				writers[touch.After.of(touch.ID)] = change{t, touch}
			}
		}
	}
	for id, a := range c.first.accounts {
		if c.last.accounts[id] == nil {
			c.report("%s is gone", id)
			continue
		}
		ch, start := &chain{}, a.state()
		for s := c.last.accounts[id].state(); s != start; {
			w, ok := writers[s.of(id)]
			if !ok {
				c.report("%s had a value, %d, that nobody wrote", id, s)
				break
			}
			w.present++
			ch.changes, s = append(ch.changes, w), w.Before
		}
		slices.Reverse(ch.changes)
		ch.at = map[state]int{start: 0}
		for i, w := range ch.changes {
			ch.at[w.After] = i + 1
		}
		c.chains[id] = ch
	}
}

// traceTenures finds, for each session, what was promised of its updates and when it had been displaced.
func (c *checker) traceTenures() {
	takings, flushes := map[string][]span{}, map[int64][]span{}
	for _, op := range c.operations {
		e := op.result
		if e == nil {
			continue
		}
		call := span{e.Call, e.At}
		switch code := fault.Code(e.Outcome); {
		case e.Name == noteEnd && (code == fault.Released || code == fault.HandedOff), e.Name == opRelease && code == acknowledged:
			// A clean end loses nothing, not even an update that came after the call.
			flushes[e.Touches[0].Session] = append(flushes[e.Touches[0].Session], span{never, e.At})
		case code != acknowledged || e.Name == opUpdate:
		case e.Name == opSave:
			flushes[e.Touches[0].Session] = append(flushes[e.Touches[0].Session], call)
		case e.Name == opClaim || e.Name == opTryClaim:
			c.tenures[e.Op] = &tenure{claim: e}
			takings[e.Touches[0].ID] = append(takings[e.Touches[0].ID], call)
		case op.promised() != nil:
			for _, t := range op.promised().Touches {
				if t.Session != 0 {
					flushes[t.Session] = append(flushes[t.Session], call)
				} else if t.After != 0 {
					takings[t.ID] = append(takings[t.ID], call)
				}
			}
		}
	}
	taken := map[string]spans{}
	for id, all := range takings {
		taken[id] = newSpans(all)
	}
	for number, s := range c.tenures {
		s.flushes, s.displaced = newSpans(flushes[number]), taken[s.claim.Touches[0].ID].firstAfter(s.claim.At)
	}
}

// promised returns the attempt that the client was told had been accepted, if there is one.
func (o *operation) promised() *try {
	if o.outcome() != acknowledged || len(o.attempts) == 0 {
		return nil
	}
	// A Once may return what another call stored.
	if last := o.attempts[len(o.attempts)-1]; last.Key == "" || last.Stamp == o.result.Stamp {
		return last
	}
	return nil
}

// checkOutcomes compares what each client was told with what is in the chains.
func (c *checker) checkOutcomes() {
	for _, t := range c.tries {
		writes := 0
		for _, touch := range t.Touches {
			if touch.After != 0 {
				writes++
			}
		}
		op, promised := t.op, t.op.promised() == t
		if promised && t.Name == opUpdate && !t.Remote {
			t.due = c.tenures[t.Touches[0].Session].flushes.firstAfter(op.result.At)
		} else if promised {
			t.due = op.result.At
		}
		switch {
		case t.present > 0 && t.present < writes:
			c.report("%v is present in only %d of the %d records that it wrote", t, t.present, writes)
		case t.present < writes && t.due != never:
			c.report("%v was acknowledged as durable, and is absent", t)
		case t.present > 0 && t != op.attempts[len(op.attempts)-1]:
			c.report("%v is present, and its function ran again", t)
		case t.present > 0 && !promised && op.outcome() != unknown:
			c.report("%v is present, and its client was told otherwise: %s", t, op.outcome())
		}
	}
}

func (c *checker) checkOnce() {
	results := map[string]int64{}
	for _, t := range c.tries {
		if t.Key != "" && t.present > 0 {
			if results[t.Key] != 0 {
				c.report("the Once with key %s committed twice", t.Key)
			}
			results[t.Key] = t.Stamp
		}
	}
	for _, op := range c.operations {
		if e := op.result; op.outcome() == acknowledged && e.Key != "" && e.Stamp != results[e.Key] {
			c.report("Once %d returned %d, and what committed for its key is %d", e.Op, e.Stamp, results[e.Key])
		}
	}
}

// checkLetters requires that each letter that was sent is either waiting or was taken once.
func (c *checker) checkLetters() {
	balance := map[int64]int{}
	for _, letter := range c.first.letters {
		balance[letter.Stamp]++
	}
	for _, letter := range c.last.letters {
		balance[letter.Stamp]--
	}
	for _, t := range c.tries {
		if t.present > 0 && t.Sent {
			balance[t.Stamp]++
		} else if t.present > 0 && t.Took != 0 {
			balance[t.Took]--
		}
	}
	for stamp, n := range balance {
		if n != 0 {
			c.report("letter %d arrived %d times", stamp, 1-n)
		}
	}
}

// checkHolders requires that a session's writes follow its claim unbroken, and that none was made after it was displaced.
func (c *checker) checkHolders() {
	for id, ch := range c.chains {
		for i, w := range ch.changes {
			s := c.tenures[cmp.Or(w.Session, w.Asserted)]
			if s == nil {
				continue
			}
			unbroken := w.Session == 0 || w.Before == s.claim.Touches[0].Before || i > 0 && ch.changes[i-1].Session == w.Session
			if !unbroken || w.At > s.displaced {
				c.report("%v landed on %s after its session, %d, had been displaced", w.try, id, s.claim.Op)
			}
		}
	}
}
