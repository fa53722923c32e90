package main

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/rollback"
)

func TestCheckSaysThatARollbackIsInItsWay(t *testing.T) {
	t.Parallel()
	s := onSQLite(t)
	ctx := s.Context()
	misers, err := custody.NewKind(s.game().store, "miser", custody.KindOptions[miser]{})
	require.NoError(s, err)
	to := time.Now().Add(-time.Minute)
	_, err = misers.Create(ctx, "ada", miser{Gold: 100})
	require.NoError(s, err)
	dead, rollbacks := make(chan struct{}), rollback.New(s.core("killed"))
	plan, err := rollbacks.Plan(ctx, rollback.Request{All: true, To: to, By: admin.By{Actor: "gm"}}, nil)
	require.NoError(s, err)
	go func() {
		defer close(dead)
		_, _ = rollbacks.Run(ctx, plan, func(p rollback.Progress) {
			if p.Phase == rollback.Restoring {
				runtime.Goexit()
			}
		})
	}()
	<-dead

	s.fails(exitRefused, "custody rollback --status", "check")
	s.ok("rollback", "--resume")
	s.ok("check")
}
