package server

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	pb "github.com/custody/custody/proto/custody/v1"
)

// Each listing counts what stays, while something that sorts before it comes and goes.
func TestListingsAreWholeAmidDeletions(t *testing.T) {
	const stays, lists = 70, 40
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		ctx := t.Context()
		store, players := a.goServer()
		gifts, err := custody.NewMailbox[string](players, "gifts")
		require.NoError(t, err)
		require.NoError(t, store.Tx(ctx, func(ctx context.Context) (err error) {
			for i := 0; i < stays && err == nil; i++ {
				_, err = players.Create(ctx, fmt.Sprint("stays", i), player{})
			}
			return err
		}))
		send := func(n int, value string) (ids []string) {
			require.NoError(t, store.Tx(ctx, func(ctx context.Context) (err error) {
				ids = make([]string, n)
				for i := 0; i < n && err == nil; i++ {
					ids[i], err = gifts.Send(ctx, "stays0", value)
				}
				return err
			}))
			return ids
		}
		goes := send(400, "goes")
		send(stays, "stays")
		for i := range stays {
			_, err := a.server.Tokens().Create(ctx, fmt.Sprint("stays", i), auth.ReadOnly)
			require.NoError(t, err)
		}

		churning, stop := context.WithCancel(ctx)
		var churn sync.WaitGroup
		defer churn.Wait()
		defer stop()
		repeat := func(step func(i int) error) {
			churn.Go(func() {
				for i := 0; churning.Err() == nil && assert.NoError(t, step(i)); i++ {
				}
			})
		}
		repeat(func(int) error {
			r, err := players.Create(ctx, "goes", player{})
			if err != nil {
				return err
			}
			return players.Delete(ctx, r)
		})
		repeat(func(int) error {
			if _, err := a.server.Tokens().Create(ctx, "goes", auth.ReadOnly); err != nil {
				return err
			}
			return a.server.Tokens().Revoke(ctx, "goes")
		})
		repeat(func(i int) error {
			if i >= len(goes) {
				<-churning.Done()
				return nil
			}
			return store.Tx(ctx, func(ctx context.Context) error {
				_, err := gifts.Take(ctx, "stays0", goes[i])
				return err
			})
		})

		listings := map[string]func(see func(string)){
			"Kind.List": func(see func(string)) {
				for r, err := range players.List(ctx, custody.ListOptions{}) {
					require.NoError(t, err)
					see(r.ID)
				}
			},
			"Mailbox.List": func(see func(string)) {
				for letter, err := range gifts.List(ctx, "stays0") {
					require.NoError(t, err)
					see(letter.Value)
				}
			},
			"the server's List": func(see func(string)) {
				for after, more := "", true; more; more = after != "" {
					page, err := a.List(ctx, &pb.ListRequest{Kind: "player", After: after, Limit: 50})
					require.NoError(t, err)
					for _, r := range page.Records {
						see(r.Id)
					}
					after = page.Next
				}
			},
			"the server's ListMail": func(see func(string)) {
				for after, more := "", true; more; more = after != "" {
					page, err := a.ListMail(ctx, &pb.ListMailRequest{Kind: "player", Id: "stays0", Mailbox: "gifts", After: after})
					require.NoError(t, err)
					for _, letter := range page.Letters {
						see(letter.Value)
					}
					after = page.Next
				}
			},
			"an operator's mail": func(see func(string)) {
				for letter, err := range admin.New(a.core).Mail(ctx, "player", "stays0") {
					require.NoError(t, err)
					see(string(letter.Value))
				}
			},
			"tokens": func(see func(string)) {
				tokens, err := a.server.Tokens().List(ctx)
				require.NoError(t, err)
				for _, token := range tokens {
					see(token.Name)
				}
			},
		}
		short := map[string]int{}
		for range lists {
			for name, list := range listings {
				seen := 0
				if list(func(text string) { seen += strings.Count(text, "stays") }); seen != stays {
					short[name]++
				}
			}
		}
		assert.Empty(t, short)
	})
}
