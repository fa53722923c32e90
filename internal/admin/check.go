package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/custody/custody/internal/catalog/conform"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/search"
)

// Check verifies the tables, every record and every index, also against its declared type, while the game runs. It returns a sentence for each fault, up to
// limit of them, and calls visited after each record.
func (a *Admin) Check(ctx context.Context, limit int, visited func()) ([]string, error) {
	faults, err := a.core.Verify(ctx, limit)
	if err != nil {
		return nil, err
	}
	rules := conform.NewCache(a.core)
	for r, err := range a.core.Scan(ctx, engine.Range{Parts: true}) {
		if err != nil || len(faults) >= limit {
			return faults, err
		}
		if err = checkRecord(r); err == nil {
			err = a.core.Retry.Do(ctx, func() error { return checkDeclared(ctx, rules, r) })
		}
		if ctx.Err() != nil || fault.CodeOf(err) == fault.Unavailable {
			return faults, cmp.Or(err, ctx.Err())
		} else if err != nil {
			faults = append(faults, fmt.Sprintf("%q: %s", r.Key, strings.TrimPrefix(Cause(err), "custody: schema: ")))
		}
		visited()
	}
	of, err := search.Verify(ctx, a.core, limit-len(faults))
	return append(faults, of...), err
}

func checkRecord(r record.Record) error {
	kind, id := r.Key.Split()
	reserved, listed := record.ReservedKind(r.Key)
	_, _, _, isLetter := r.Key.Letter()
	switch {
	case !r.Key.Reserved():
		if _, err := record.KeyOf(kind, id); err != nil {
			return err
		}
		return CheckParts(r.Parts)
	case !listed:
		return errors.New("its kind is reserved, and this build does not know it")
	case kind == record.AuditKind: // an entry holds two values, so it may exceed a record's limits
		_, err := AuditSteps(id, Join(r.Parts))
		return err
	case kind == record.MailKind && !isLetter:
		return errors.New("the key is not that of a letter")
	}
	for _, name := range reserved.Parts {
		if err := CheckParts([]record.Part{{Name: name, Data: record.PartData(r.Parts, name)}}); err != nil {
			return err
		}
	}
	return nil
}
