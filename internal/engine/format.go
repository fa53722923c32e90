package engine

import "github.com/custody/custody/internal/fault"

const (
	// Format is the stored format that this build writes.
	Format = 2
	// FormatSQL is Format as an SQL literal. The database refuses holders, lanes and signals of an older one.
	FormatSQL = string(rune('0' + Format))
)

// NeedsMigration reports whether Open must migrate a store of the given format, or returns why it must refuse it.
// Format 0 stands for no store, and place names the database in errors.
func (c Config) NeedsMigration(place string, format int64) (bool, error) {
	switch {
	case format > Format:
		return false, fault.New(fault.Schema, "%s has format %d, and this build knows formats up to %d; upgrade Custody", place, format, Format)
	case !c.Existing:
		return format < Format, nil
	case format == 0:
		return false, fault.New(fault.Config, "%s holds no Custody store", place)
	case format < Format && !c.ReadOnly:
		return false, fault.New(fault.Config, "%s has format %d; run custody migrate to upgrade it to format %d", place, format, Format)
	}
	return false, nil
}

// StillLive is the refusal to upgrade a store that the named servers, of an older format, have open.
func StillLive(names string) error {
	return fault.New(fault.Config, "the store cannot be upgraded to format %d while older servers have it open; "+
		"stop these, or wait one lease if they have crashed or this is a fresh backup: %.2000s", Format, names)
}
