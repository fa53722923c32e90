// Package conformance checks the public API against its contract, on any database.
//
// A case is a function of a *world, named for the behaviour that it checks, and listed at the top of its file.
package conformance

import (
	"path"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/custody/custody"
)

// Run runs every case, in parallel. open returns an empty database, on which a case may open several stores.
func Run(t *testing.T, open func(t *testing.T) custody.Database) {
	for _, c := range slices.Concat(
		historyCases, eraseCases, rollbackCases, fenceCases,
		storeCases, recordCases, valueCases, sessionCases, handoffCases, takeoverCases, txCases, isolationCases,
		carelessCases, indexCases,
		hotCases, batchCases, replyCases, outageCases, mixedCases, mailCases, onceCases, migrationCases, sqlCases,
		rebirthCases, firstClaimCases, guardCases, offlineCases, asideCases,
	) {
		t.Run(nameOf(c), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, open(t))
			w.empty = func() custody.Database { return open(t) }
			c(w)
		})
	}
}

func nameOf(c func(*world)) string {
	return path.Ext(runtime.FuncForPC(reflect.ValueOf(c).Pointer()).Name())[1:]
}
