package main

import (
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // for --zone, where the system has no zones

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"

	"github.com/custody/custody/internal/dump"
	"github.com/custody/custody/internal/fault"
)

// plainFlags are the flags of import that describe another system's file.
type plainFlags struct {
	dump.Plain
	zone, encoding string
	names          []string
}

func (p *plainFlags) add(to *pflag.FlagSet) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.StringVar(&p.Kind, "kind", "", "read plain objects, and store them as this `KIND`")
	flags.StringVar(&p.ID, "id", "", "the `FIELD` that holds the ID, such as name or account.id (default in a folder: the file's name)")
	flags.StringVar(&p.From, "from", "", "the `NAME` of the table in a SQL dump, or of the field that holds the list in JSON")
	flags.BoolVar(&p.Keyed, "keyed", false, `read a JSON object whose names are the IDs, as in {"alice":{...}}`)
	flags.StringArrayVar(&p.Where, "where", nil, "take only the rows in which `FIELD=TEXT`")
	flags.StringVar(&p.Value, "value", "", "the `FIELD` that holds the record (default: the whole row)")
	flags.StringVar(&p.Part, "part", "", "join the rows of one ID, each under the name that this `FIELD` holds")
	flags.StringVar(&p.Nest, "nest", "", "store each record under this one `FIELD`")
	flags.StringSliceVar(&p.Omit, "omit", nil, "leave these `FIELDS` out")
	flags.StringSliceVar(&p.Text, "text", nil, "take these `COLUMNS` as text, exactly as written")
	flags.StringVar(&p.Decimal, "decimal", "", "the `MARK` that starts a fraction: point or comma")
	flags.StringVar(&p.Dates, "dates", "", "the `FORM` of dates: day-first or month-first for 01/02/2024, unix or unix-ms for a count from 1970")
	flags.StringVar(&p.zone, "zone", "", "the `ZONE` of times without an offset, such as UTC or Europe/Berlin")
	flags.StringVar(&p.encoding, "encoding", "", "the `NAME` of the text's encoding, such as windows-1252 or shift_jis (default UTF-8)")
	flags.VisitAll(func(f *pflag.Flag) { p.names = append(p.names, f.Name) })
	to.AddFlagSet(flags)
}

// check refuses flags that make no sense, and completes p.Plain.
func (p *plainFlags) check(flags *pflag.FlagSet) (err error) {
	if mark, ok := map[string]string{".": "point", ",": "comma"}[p.Decimal]; ok {
		p.Decimal = mark
	}
	switch given := slices.IndexFunc(p.names, flags.Changed); {
	case p.Kind == "" && given >= 0:
		return fault.New(fault.Invalid, "--%s needs the kind of the records, as in --kind player", p.names[given])
	case p.Kind != strings.TrimSpace(p.Kind):
		return fault.New(fault.Invalid, "the kind %q has spaces around it", p.Kind)
	case p.Part != "" && p.Nest != "":
		return fault.New(fault.Invalid, "--part and --nest cannot be used together")
	case !slices.Contains([]string{"", "point", "comma"}, p.Decimal):
		return fault.New(fault.Invalid, "--decimal takes point or comma")
	case !slices.Contains([]string{"", "day-first", "month-first", "unix", "unix-ms"}, p.Dates):
		return fault.New(fault.Invalid, "--dates takes day-first, month-first, unix or unix-ms")
	case slices.ContainsFunc(p.Where, func(condition string) bool { return !strings.Contains(condition, "=") }):
		return fault.New(fault.Invalid, "--where takes FIELD=TEXT, as in --where collection=saves")
	}
	if p.zone != "" {
		if p.Zone, err = time.LoadLocation(p.zone); err != nil {
			return fault.New(fault.Invalid, "--zone takes a name such as UTC or Europe/Berlin, not %q", p.zone)
		}
	}
	if p.encoding != "" {
		if p.Encoding, err = htmlindex.Get(p.encoding); err != nil {
			return fault.New(fault.Invalid, "--encoding takes a name such as windows-1252 or shift_jis, not %q", p.encoding)
		} else if p.Encoding == unicode.UTF8 { // its decoder would hide bad bytes
			p.Encoding = nil
		}
	}
	return nil
}
