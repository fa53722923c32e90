package admin

import (
	"cmp"

	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// everyRecord is the kind and the ID in the audit entry of a rollback of the whole store.
const everyRecord = "*"

// OfEveryRecord reports whether the entry is that of a rollback of the whole store.
func (e Entry) OfEveryRecord() bool {
	return e.Action == RolledBack && e.Kind == everyRecord && e.ID == everyRecord
}

// RollbackSteps returns the steps that create a rollback's entry in the audit log, which outlasts its commit.
func RollbackSteps(e Entry, commit *history.Commit) ([]write.Step, error) {
	key, version := record.NewKey(cmp.Or(e.Kind, everyRecord), cmp.Or(e.ID, everyRecord)), int64(0)
	for _, m := range commit.Members {
		if m.Key == key {
			version = m.After
		}
	}
	e.Action = RolledBack
	return e.complete(key, version, commit.At, newRequest(string(RolledBack), commit.ID))
}
