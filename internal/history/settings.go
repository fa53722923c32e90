package history

import (
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// SettingsKey is the record that holds a store's settings. Without it, they are the defaults.
const SettingsKey record.Key = record.HistoryKind + "/settings"

const (
	maxKeep     = 10 * 365 * 24 * time.Hour
	minInterval = time.Millisecond
)

// Settings are what every writer of a store follows.
type Settings struct {
	Off      bool          `json:"off,omitzero"`
	Keep     time.Duration `json:"keep"`
	Interval time.Duration `json:"interval"`
	Except   []string      `json:"except,omitempty"` // kinds without history

	// Floor is the time before which history may have been pruned. It is stored before anything is, and never falls.
	Floor int64 `json:"floor,omitzero"`
	// Holds are named times that the horizon must not pass.
	Holds map[string]int64 `json:"holds,omitempty"`
}

var inNanoseconds = jsonv1.FormatDurationAsNano(true)

// Defaults returns the settings of a new store.
func Defaults() Settings { return Settings{Keep: 7 * 24 * time.Hour, Interval: 10 * time.Minute} }

// SettingsOf decodes the record at SettingsKey, which need not exist.
func SettingsOf(r record.Record) (Settings, error) {
	s := Defaults()
	if !r.Exists() {
		return s, nil
	}
	err := json.Unmarshal(record.PartData(r.Parts, record.ValuePart), &s, inNanoseconds)
	return s, damaged(err, r.Key)
}

// Parts validates the settings, and returns them as the parts of their record.
func (s Settings) Parts() ([]record.Part, error) {
	switch {
	case s.Interval < minInterval:
		return nil, fault.New(fault.Invalid, "the interval of history is %v; the least is %v", s.Interval, minInterval)
	case s.Keep < s.Interval || s.Keep > maxKeep:
		return nil, fault.New(fault.Invalid, "history would be kept for %v; that must be from its interval, %v, to ten years", s.Keep, s.Interval)
	}
	for _, kind := range s.Except {
		if err := record.CheckName("the kind", kind); err != nil {
			return nil, err
		}
	}
	data, err := json.Marshal(s, json.Deterministic(true), inNanoseconds)
	return []record.Part{{Name: record.ValuePart, Data: data}}, err
}

// Covers reports whether the records of a kind have history.
func (s Settings) Covers(kind string) bool { return !s.Off && !slices.Contains(s.Except, kind) }

// Horizon returns the earliest time that history answers for.
func (s Settings) Horizon(now time.Time) int64 {
	horizon := now.Add(-s.Keep).UnixMicro()
	for _, held := range s.Holds {
		horizon = min(horizon, held)
	}
	return max(horizon, s.Floor)
}

// Reaches returns fault.Invalid for a time before the horizon.
func (s Settings) Reaches(at int64) error {
	if horizon := s.Horizon(time.Now()); at < horizon {
		return fault.New(fault.Invalid, "history reaches back to %s, and %s is before that",
			Time(horizon).Format(time.RFC3339), Time(at).Format(time.RFC3339))
	}
	return nil
}

// Time converts a stored time.
func Time(micros int64) time.Time { return time.UnixMicro(micros).UTC() }
