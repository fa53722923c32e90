package postgres

import (
	"fmt"
	"strings"
)

// A spelling is a setting that decides how values are written as text. A database or a role may have a default for it
// with which Custody and pgx would store or read another value than the game's.
type spelling struct {
	setting
	fits    string // a condition on the current value, v, under which it can stay
	tracked bool   // a pooler remembers it for each client
}

var spellings = []spelling{
	{utf8, "v = 'UTF8'", true},
	{setting{"DateStyle", "'ISO'"}, "v LIKE 'ISO%'", true}, // which keeps the order of day and month
	{setting{"array_nulls", "'on'"}, "v = 'on'", false},
	{setting{"bytea_output", "'hex'"}, "v = 'hex'", false},
	{setting{"extra_float_digits", "'1'"}, "v::int > 0", false},
}

// misfitColumns has a column for each spelling: its current value as SQL if that does not fit, and otherwise NULL.
var misfitColumns = func() string {
	var b strings.Builder
	for _, s := range spellings {
		fmt.Fprintf(&b, ", (SELECT quote_literal(v) FROM current_setting('%s') v WHERE NOT (%s))", s.name, s.fits)
	}
	return b.String()
}()

// respelling is the SQL that corrects a connection's spellings. It is empty for most connections.
type respelling struct {
	local         string // for a transaction, without taking its snapshot
	session, undo string // for statements outside one
}

// respell reads misfitColumns.
func respell(misfits [][]byte, pooled bool) (r respelling) {
	for i, was := range misfits {
		if s := spellings[i]; was != nil {
			r.local += fmt.Sprintf("SET LOCAL %s = %s;", s.name, s.value)
			if s.tracked || !pooled {
				r.session += fmt.Sprintf("SET %s = %s;", s.name, s.value)
				r.undo += fmt.Sprintf("SET %s = %s;", s.name, was)
			}
		}
	}
	return r
}
