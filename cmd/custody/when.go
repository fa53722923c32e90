package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/custody/custody/internal/admin"
)

// spanFlag is a flag that holds a length of time. Unlike time.ParseDuration, it takes days too, as in 7d or 1d12h.
type spanFlag time.Duration

func (*spanFlag) Type() string { return "SPAN" }

func (s *spanFlag) String() string {
	const day = 24 * time.Hour
	d := time.Duration(*s)
	switch {
	case d == 0:
		return ""
	case d%day == 0:
		return strconv.Itoa(int(d/day)) + "d"
	case d%time.Minute == 0:
		return strings.Replace(strings.TrimSuffix(d.String(), "0s"), "h0m", "h", 1)
	}
	return d.String()
}

func (s *spanFlag) Set(text string) error {
	span, ok := admin.ParseSpan(text)
	if !ok {
		return errors.New("it takes a length of time of up to 100 years, such as 90s, 2h or 7d")
	}
	*s = spanFlag(span)
	return nil
}

// timeFlag is a flag that holds a moment. It is zero until it is set.
type timeFlag struct{ time.Time }

// timeUsage ends the usage of a timeFlag.
const timeUsage = ": RFC 3339, a local date and time such as '2026-03-01 18:30', or an age such as 2h or 3d"

func (*timeFlag) Type() string { return "TIME" }

func (f *timeFlag) String() string {
	if f.IsZero() {
		return ""
	}
	return f.Format(time.RFC3339Nano)
}

func (f *timeFlag) Set(text string) error {
	t, ok := admin.ParseTime(text, time.Local)
	if !ok {
		return errors.New("it takes a time" + timeUsage)
	}
	f.Time = t
	return nil
}

// exact prints a time so that a timeFlag reads the same moment back.
func exact(t time.Time) string { return t.Format("2006-01-02T15:04:05.000000Z07:00") }
