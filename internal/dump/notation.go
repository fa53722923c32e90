package dump

import (
	"cmp"
	"regexp"
	"strings"
	"time"
)

// Notation settles what the text of a number or a time leaves open. What it does not settle is refused.
type Notation struct {
	Decimal string         // "point", "comma" or ""
	Dates   string         // "day-first", "month-first", "unix", "unix-ms" or ""
	Zone    *time.Location // of the times that have no offset
}

var (
	jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)
	// thousandOrFraction is a number that is a thousand times larger in much of Europe.
	thousandOrFraction = regexp.MustCompile(`^-?[1-9]\d{0,2}\.\d{3}$`)
	// roundedNumber is how a spreadsheet shows a whole number of twelve digits or more.
	roundedNumber = regexp.MustCompile(`^\d([.,]\d{1,5})?E\+1[1-9]$`)
	pointNumber   = regexp.MustCompile(`^[+-]?(\d+|[1-9]\d{0,2}([, ']\d{3})+)(\.\d+)?([eE][+-]?\d+)?$`)
	commaNumber   = regexp.MustCompile(`^[+-]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)(,\d+)?([eE][+-]?\d+)?$`)

	plainSigns = strings.NewReplacer("\u2212", "-", "\u00a0", " ", "\u202f", " ", "\u2019", "'")
	fromPoint  = strings.NewReplacer(",", "", " ", "", "'", "")
	fromComma  = strings.NewReplacer(".", "", " ", "", "'", "", ",", ".")
)

const askDecimal = "say which mark starts a fraction, with --decimal point or --decimal comma"

// number returns a number as JSON, with every digit. ok is false if text is none in this notation.
func (n Notation) number(text string) (number string, ok bool) {
	switch text = plainSigns.Replace(text); {
	case n.Decimal == "comma" && commaNumber.MatchString(text):
		text = fromComma.Replace(text)
	case n.Decimal != "comma" && pointNumber.MatchString(text) && (n.Decimal != "" || !strings.Contains(text, ",")):
		text = fromPoint.Replace(text)
	default:
		return "", false
	}
	digits, negative := strings.CutPrefix(strings.TrimPrefix(text, "+"), "-")
	for len(digits) > 1 && digits[0] == '0' && digits[1] >= '0' && digits[1] <= '9' {
		digits = digits[1:]
	}
	if negative {
		return "-" + digits, true
	}
	return digits, true
}

// looksNumeric reports whether text is a number in some notation, and not a code such as 007 or +4917.
func looksNumeric(text string) bool {
	text = strings.TrimPrefix(plainSigns.Replace(text), "-")
	code := strings.HasPrefix(text, "+") || len(text) > 1 && text[0] == '0' && text[1] >= '0' && text[1] <= '9'
	return !code && (pointNumber.MatchString(text) || commaNumber.MatchString(text))
}

// timeParts splits a time into its date, its time of day and its offset.
var timeParts = regexp.MustCompile(`^(.+?)(?:(?:[Tt]|,? +)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AaPp][Mm])?) ?([Zz]|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?$`)

var (
	dateAndClock = regexp.MustCompile(`^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(T|,? +)\d\d?:\d\d[\d:.,]*( ?[AaPp][Mm])? ?(Z|UTC|GMT|[+-][\d:]+)?$`)
	zeroDate     = regexp.MustCompile(`^0000-00-00( 00:00:00(\.0+)?)?$`) // MySQL's way to say that there is none
	shortYear    = regexp.MustCompile(`^\d\d?[-/. ]\w+[-/. ]\d\d$`)
)

func parseAny(text string, layouts ...string) (time.Time, bool) {
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t, true
		}
	}
	return time.Time{}, false
}

const notATime = "%.40q is not a time; write it as 2030-01-31T18:00:00Z"

// timeJSON reads a time, and returns it as a string of RFC 3339.
func (n Notation) timeJSON(text string) (string, error) {
	t, err := n.time(text)
	return quote(t.Format(time.RFC3339Nano)), err
}

// unixTime reads a count from 1970. One that would end before 1973 or after 2262 is taken to be in another unit.
func (n Notation) unixTime(text string) (time.Time, error) {
	const least = 3 * 365 * 24 * time.Hour
	unit, known := map[string]string{"unix": "s", "unix-ms": "ms"}[n.Dates]
	since, err := time.ParseDuration(text + unit)
	if !known || err != nil || since != 0 && since.Abs() < least {
		return time.Time{}, invalid(notATime+", or pass --dates unix for seconds since 1970, or --dates unix-ms for milliseconds", text)
	}
	return time.Unix(0, int64(since)).UTC(), nil
}

// time reads a time. A date alone is its midnight, in UTC unless a zone is given.
func (n Notation) time(text string) (time.Time, error) {
	if jsonNumber.MatchString(text) {
		return n.unixTime(text)
	}
	parts := timeParts.FindStringSubmatch(strings.TrimSpace(plainSigns.Replace(text)))
	if parts == nil {
		return time.Time{}, invalid(notATime, text)
	}
	date, isDate := parseAny(parts[1], "2006-1-2", "2006/1/2", "2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2, 2006", "January 2, 2006")
	if !isDate {
		slashed := strings.NewReplacer(".", "/", "-", "/").Replace(parts[1])
		dayFirst, mayBeDayFirst := parseAny(slashed, "2/1/2006")
		monthFirst, mayBeMonthFirst := parseAny(slashed, "1/2/2006")
		switch {
		case shortYear.MatchString(parts[1]):
			return date, invalid("the year in %.40q has no century; export again with years of four digits", text)
		case n.Dates == "day-first":
			date, isDate = dayFirst, mayBeDayFirst
		case n.Dates == "month-first":
			date, isDate = monthFirst, mayBeMonthFirst
		case mayBeDayFirst || mayBeMonthFirst:
			return date, invalid("the date %.40q needs an order; pass --dates day-first or --dates month-first", text)
		}
	}
	clock, isClock := parseAny(strings.ToUpper(strings.ReplaceAll(cmp.Or(parts[2], "0:00"), " ", "")), "15:04:05", "15:04", "3:04:05PM", "3:04PM")
	offset, isOffset := parseAny(parts[3], "-07:00", "-0700", "-07", "", "Z", "z", "UTC", "GMT")
	_, seconds := offset.Zone()
	zone := time.FixedZone("", seconds)
	switch {
	case !isDate || !isClock || !isOffset:
		return date, invalid(notATime, text)
	case parts[3] == "" && n.Zone != nil:
		zone = n.Zone
	case parts[3] == "" && parts[2] != "":
		return date, invalid("the time %.40q has no offset; name its zone, as in --zone UTC or --zone Europe/Berlin", text)
	}
	return time.Date(date.Year(), date.Month(), date.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone), nil
}
