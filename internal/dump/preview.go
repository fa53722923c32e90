package dump

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
)

// Preview is a record as it would be stored.
type Preview struct {
	Kind   string         `json:"kind"`
	ID     string         `json:"id"`
	Schema int32          `json:"schema"`
	Value  jsontext.Value `json:"value"`
}

// First returns the first records of the input, at most n. Before Fit, one whose line has no schema number shows 0.
func (s *Staged) First(ctx context.Context, n int) (first []Preview, err error) {
	for it, err := range s.items(ctx, fmt.Sprintf(`WHERE phase = %d ORDER BY number`, recordPhase)) {
		if err == nil && s.fitter != nil {
			err = s.fitter.complete(ctx, &it)
		}
		if err != nil || len(first) == n {
			return first, spoolFailure(ctx, err)
		}
		if kind, id := it.Key.Split(); !it.After.Deleted {
			first = append(first, Preview{kind, id, it.After.Schema, admin.Join(it.Parts)})
		}
	}
	return first, nil
}
