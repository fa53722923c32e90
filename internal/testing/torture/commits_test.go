package torture

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReportCountsOnlyCallsThatCommitted(t *testing.T) {
	write, read := entry{Stamp: 7, Touches: []touch{{Before: 1, After: 2}}}, entry{Touches: []touch{{Before: 1}}}
	for name, c := range map[string]struct {
		history []entry
		want    int64
	}{
		"a claim":             {[]entry{{Name: opClaim, Outcome: acknowledged}}, 1},
		"a Tx that ran twice": {[]entry{write, write, {Outcome: acknowledged}}, 1},
		"a remote update":     {[]entry{write, {Name: opUpdate, Remote: true, Outcome: acknowledged}}, 1},
		"a first Once":        {[]entry{write, {Key: "k", Stamp: 7, Outcome: acknowledged}}, 1},
		"a repeated Once":     {[]entry{write, {Key: "k", Stamp: 3, Outcome: acknowledged}}, 0},
		"an update in memory": {[]entry{write, {Name: opUpdate, Outcome: acknowledged}}, 0},
		"a rerun that read":   {[]entry{write, read, {Outcome: acknowledged}}, 0},
		"a refusal":           {[]entry{write, {Outcome: aborted}}, 0},
		"a save of an update": {[]entry{{Name: opSave, Wrote: true, Outcome: acknowledged}}, 1},
		"a save":              {[]entry{{Name: opSave, Outcome: acknowledged}}, 0},
	} {
		tally := newTally(Config{})
		for _, e := range c.history {
			tally.entry(&e)
		}
		assert.Equal(t, c.want, tally.report(0).Commits, name)
	}
}
