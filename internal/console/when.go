package console

import (
	"regexp"
	"strings"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
)

// microsecondsLayout keeps a fraction of zero, so that visit.until does not read a whole second.
const microsecondsLayout = "2006-01-02 15:04:05.000000 UTC"

// exact shows a time so that visit.time reads the same moment back.
func exact(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05.999999") + " UTC" }

// justBefore returns the last moment before a stored time.
func justBefore(t time.Time) time.Time { return t.Add(-time.Microsecond) }

// clock matches the hour and minute of a typed time, and any seconds and fraction.
var clock = regexp.MustCompile(`[ T]\d\d?:\d\d(:\d\d([.,]\d)?)?`)

// until reads the query's "until" as the last moment of the day, minute or second that it names.
// Pages show whole seconds, and a time that is copied from one must include what happened then.
func (v *visit) until() (time.Time, error) {
	t, err := v.time("until")
	typed := strings.TrimSpace(v.query.Get("until"))
	if _, age := admin.ParseSpan(typed); age || t.IsZero() {
		return t, err
	}
	switch parts := clock.FindStringSubmatch(typed); {
	case parts == nil:
		return justBefore(t.AddDate(0, 0, 1)), nil
	case parts[1] == "":
		return justBefore(t.Add(time.Minute)), nil
	case parts[2] == "":
		return justBefore(t.Add(time.Second)), nil
	}
	return t, nil
}

// pagerUntil pages a list that runs back in time, and whose next page starts at next.
func (v *visit) pagerUntil(next time.Time, more bool) pager {
	return v.pager("until", next.UTC().Format(microsecondsLayout), more)
}

// time reads a time from the query. It is zero if there is none.
func (v *visit) time(name string) (time.Time, error) {
	typed := strings.TrimSpace(v.query.Get(name))
	t, ok := admin.ParseTime(typed, time.UTC)
	if !ok && typed != "" {
		return t, fault.New(fault.Invalid, "%.64q is not a time; give one in UTC such as 2026-03-01 18:30, or an age such as 2h or 3d", typed)
	}
	return t.Truncate(time.Microsecond), nil
}
