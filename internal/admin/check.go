package admin

import (
	"context"
	"fmt"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// Check verifies the tables and then every record, while the game runs. It returns a sentence for each fault, up to
// limit of them, and calls visited after each record.
func (a *Admin) Check(ctx context.Context, limit int, visited func()) ([]string, error) {
	faults, err := a.core.Engine.Verify(ctx, limit)
	if err != nil {
		return nil, err
	}
	for r, err := range a.core.Scan(ctx, engine.Range{Parts: true}) {
		if err != nil || len(faults) >= limit {
			return faults, err
		}
		if err := checkRecord(r); err != nil {
			faults = append(faults, fmt.Sprintf("%q: %s", r.Key, Cause(err)))
		}
		visited()
	}
	return faults, nil
}

func checkRecord(r record.Record) error {
	kind, id := r.Key.Split()
	var needs []string
	switch kind {
	case AuditKind: // an entry holds two values, so it may exceed a record's limits
		_, err := AuditOps(id, Join(r.Parts))
		return err
	case record.MailKind:
		if _, _, _, ok := r.Key.Letter(); !ok {
			return fmt.Errorf("the key is not that of a letter")
		}
		needs = []string{record.ValuePart}
	case record.OnceKind:
		needs = []string{record.RequestPart, record.ValuePart}
	default:
		if Reserved(kind) {
			return nil
		}
		if _, err := record.KeyOf(kind, id); err != nil {
			return err
		}
		return CheckParts(r.Parts)
	}
	for _, name := range needs {
		if err := CheckParts([]record.Part{{Name: name, Data: record.PartData(r.Parts, name)}}); err != nil {
			return err
		}
	}
	return nil
}
