package postgres

import (
	"fmt"
	"strings"
)

// A textSetting is a setting that decides how values are written as text. A database or a role may have a default for it
// with which Custody and pgx would store or read another value than the game's.
type textSetting struct {
	setting
	fits    string // a condition on the current value, v, under which it can stay
	tracked bool   // a pooler remembers it for each client
}

var textSettings = []textSetting{
	{utf8, "v = 'UTF8'", true},
	{setting{"DateStyle", "'ISO'"}, "v LIKE 'ISO%'", true}, // which keeps the order of day and month
	{setting{"array_nulls", "'on'"}, "v = 'on'", false},
	{setting{"bytea_output", "'hex'"}, "v = 'hex'", false},
	{setting{"extra_float_digits", "'1'"}, "v::int > 0", false},
}

// unfitColumns has a column for each text setting: its current value as SQL if that does not fit, and otherwise NULL.
var unfitColumns = func() string {
	var b strings.Builder
	for _, s := range textSettings {
		fmt.Fprintf(&b, ", (SELECT quote_literal(v) FROM current_setting('%s') v WHERE NOT (%s))", s.name, s.fits)
	}
	return b.String()
}()

// corrections is the SQL that corrects a connection's text settings. It is empty for most connections.
type corrections struct {
	local         string // for a transaction, without taking its snapshot
	outside, undo string // for statements outside one
}

// correct reads unfitColumns.
func correct(unfit [][]byte, pooled bool) (r corrections) {
	for i, was := range unfit {
		if s := textSettings[i]; was != nil {
			r.local += fmt.Sprintf("SET LOCAL %s = %s;", s.name, s.value)
			if s.tracked || !pooled {
				r.outside += fmt.Sprintf("SET %s = %s;", s.name, s.value)
				r.undo += fmt.Sprintf("SET %s = %s;", s.name, was)
			}
		}
	}
	return r
}
