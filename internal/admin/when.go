package admin

import (
	"strings"
	"time"
)

// ParseSpan reads a length of time of up to 100 years. Unlike time.ParseDuration, it takes days too, as in 7d or 1d12h.
func ParseSpan(text string) (span time.Duration, ok bool) {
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
		return 0, false
	}
	return 24*days + rest, true
}

// ParseTime reads an age such as 2h, RFC 3339, or a date with or without a time of day. That is in zone, unless it ends
// in " UTC" as it does on the console's pages.
func ParseTime(text string, zone *time.Location) (t time.Time, ok bool) {
	if age, ok := ParseSpan(text); ok {
		return time.Now().Add(-age), true
	}
	if bare, inUTC := strings.CutSuffix(text, " UTC"); inUTC {
		text, zone = bare, time.UTC
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.Replace(text, " ", "T", 1), zone); err == nil && !t.IsZero() {
			return t, true
		}
	}
	return time.Time{}, false
}
