package main

import (
	"errors"
	"strconv"
	"strings"
	"time"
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
	var days, rest time.Duration
	var badDays, badRest error
	count, after, hasDays := strings.Cut(text, "d")
	if hasDays {
		days, badDays = time.ParseDuration(count + "h")
		text = after
	}
	if !hasDays || text != "" {
		rest, badRest = time.ParseDuration(text)
	}
	const century = 100 * 365 * 24 * time.Hour
	if badDays != nil || badRest != nil || strings.Trim(count, "0123456789.") != "" && hasDays ||
		days < 0 || rest < 0 || days > century/24 || rest > century {
		return errors.New("it takes a length of time of up to 100 years, such as 90s, 2h or 7d")
	}
	*s = spanFlag(24*days + rest)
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
	var age spanFlag
	if age.Set(text) == nil {
		f.Time = time.Now().Add(-time.Duration(age))
		return nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), time.Local); err == nil && !t.IsZero() {
			f.Time = t
			return nil
		}
	}
	return errors.New("it takes a time" + timeUsage)
}

// exact prints a time so that a timeFlag reads the same moment back.
func exact(t time.Time) string { return t.Format("2006-01-02T15:04:05.000000Z07:00") }
