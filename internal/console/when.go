package console

import (
	"strings"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
)

// exact shows a time so that visit.time reads the same moment back.
func exact(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.999999") + " UTC" }

// justBefore returns the last moment before a stored time.
func justBefore(t time.Time) time.Time { return t.Add(-time.Microsecond) }

// time reads a time from the query. It is zero if there is none.
func (v *visit) time(name string) (time.Time, error) {
	typed := strings.TrimSpace(v.query.Get(name))
	t, ok := admin.ParseTime(typed, time.UTC)
	if !ok && typed != "" {
		return t, fault.New(fault.Invalid, "%.64q is not a time; give one in UTC such as 2026-03-01 18:30, or an age such as 2h or 3d", typed)
	}
	return t.Truncate(time.Microsecond), nil
}
