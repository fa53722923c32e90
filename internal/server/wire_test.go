package server

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/custody/custody/proto/custody/v1"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

// protocols returns a client of each kind. Like a default gRPC client, each accepts replies of up to 4 MiB.
func (in *instance) protocols() map[string]rpc.CustodyServiceClient {
	dial := func(http2 bool, options ...connecthttp.Option) rpc.CustodyServiceClient {
		options = append(options, connecthttp.WithReadMaxBytes(4<<20))
		return rpc.NewCustodyServiceClient(connect.NewClient(connecthttp.NewTransport(in.http(in.token, http2), in.url, options...)))
	}
	return map[string]rpc.CustodyServiceClient{
		"binary": dial(false), "JSON": dial(false, connecthttp.WithProtoJSON()), "JSON on HTTP/2": dial(true, connecthttp.WithProtoJSON()),
		"gRPC": dial(true, connecthttp.WithGRPC()), "gRPC-Web": dial(false, connecthttp.WithGRPCWeb()),
	}
}

// text returns a JSON string of n bytes.
func text(n int) string { return `"` + strings.Repeat("x", n-2) + `"` }

func TestUnreadBodyIsNeverTakenForARequest(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("x\r\n", 200_000)
	for name, header := range map[string]string{"overloaded": "", "compressed": "Content-Encoding: gzip\r\n"} {
		t.Run(name, func(t *testing.T) {
			a := start(t, newSQLite(t), Options{MaxBytes: 1, Drain: time.Millisecond})
			a.fillRoom(t)
			call := a.beginCommit(t, a.token, len(body), header)
			go func() { _, _ = io.WriteString(call, body) }()
			reply, err := http.ReadResponse(call.replies, nil)
			require.NoError(t, err)
			status, _ := readReply(t, reply)
			assert.Equal(t, map[string]int{"overloaded": 429, "compressed": 501}[name], status)
			assert.True(t, reply.Close, "the client is told not to use the connection again")
			rest, _ := io.ReadAll(call.replies)
			assert.Empty(t, string(rest))
		})
	}
}

func TestPagesFitADefaultClient(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, _ *instance) {
		const n = 330
		value := `"` + strings.Repeat(`\"`, 500) + strings.Repeat("x", 14_000) + `"`
		tx := new(pb.Transaction)
		for i := range n {
			tx.Writes = append(tx.Writes, set(missing(fmt.Sprint(i)), parts{"bag": value}))
			tx.Sends = append(tx.Sends, gift("0", value)...)
		}
		a.must(tx)
		clients := a.protocols()
		for _, name := range []string{"gRPC", "JSON"} {
			records, letters := map[string]bool{}, map[string]bool{}
			for after, more := "", true; more; more = after != "" {
				page, err := clients[name].List(t.Context(), &pb.ListRequest{Kind: "player", Limit: 1000, After: after})
				require.NoError(t, err, name)
				for _, r := range page.Records {
					records[r.Id] = true
				}
				after = page.Next
			}
			for after, more := "", true; more; more = after != "" {
				page, err := clients[name].ListMail(t.Context(), &pb.ListMailRequest{Kind: "player", Id: "0", Mailbox: "gifts", Limit: 1000, After: after})
				require.NoError(t, err, name)
				for _, l := range page.Letters {
					letters[l.Id] = true
				}
				after = page.Next
			}
			assert.Len(t, records, n, name)
			assert.Len(t, letters, n, name)
		}
	})
}

// accepting is an HTTP client that states the largest reply that it takes.
type accepting struct {
	bearer
	bytes string
}

func (a accepting) Do(r *http.Request) (*http.Response, error) {
	r.Header.Set("Custody-Max-Reply-Bytes", a.bytes)
	return a.bearer.Do(r)
}

func TestClaimTakesNoRecordThatItCannotDeliver(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	a.must(writes(set(missing("ada"), parts{"bag": text(5 << 20)})))
	holder := a.register("one")
	for _, name := range []string{"gRPC", "gRPC-Web"} {
		_, err := a.protocols()[name].Claim(t.Context(), claimOf(holder, "ada", 0))
		require.Empty(t, a.get("ada").Holder, name)
		assert.Equal(t, "invalid", detailOf(t, err).Code)
		assert.ErrorContains(t, err, "Custody-Max-Reply-Bytes")
	}
	claim := func(limit string) error {
		transport := connecthttp.NewTransport(accepting{a.http(a.token, true), limit}, a.url, connecthttp.WithGRPC(), connecthttp.WithReadMaxBytes(0))
		_, err := rpc.NewCustodyServiceClient(connect.NewClient(transport)).Claim(t.Context(), claimOf(holder, "ada", 0))
		return err
	}
	assert.ErrorContains(t, claim("20 MB"), "a number of bytes")
	require.NoError(t, claim("20000000"))
	assert.Equal(t, "one", a.get("ada").Holder)
}

func TestClaimAllowsForEscapesInJSON(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	a.must(writes(set(missing("ada"), parts{"bag": `"` + strings.Repeat(`\"`, 40_000) + `"`})))
	transport := connecthttp.NewTransport(accepting{a.http(a.token, false), "100000"}, a.url, connecthttp.WithProtoJSON(), connecthttp.WithReadMaxBytes(100_000))
	_, err := rpc.NewCustodyServiceClient(connect.NewClient(transport)).Claim(t.Context(), claimOf(a.register("one"), "ada", 0))
	assert.ErrorContains(t, err, "Custody-Max-Reply-Bytes")
	assert.Empty(t, a.get("ada").Holder)
}

func TestOutcomesThatDoNotFitAReplyComeWithTheRepeat(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	result := text(3 << 19)
	var pending []*pb.Transaction
	for _, key := range []string{"a", "b", "c"} {
		once := &pb.Once{Key: key, Request: "1", Result: result}
		a.must(&pb.Transaction{Once: once})
		pending = append(pending, &pb.Transaction{RequestId: key, Once: &pb.Once{Key: key, Request: "1", Result: "0"}})
	}
	for client := a.protocols()["gRPC"]; len(pending) > 0; {
		reply, err := client.Commit(t.Context(), &pb.CommitRequest{Transactions: pending})
		require.NoError(t, err)
		var again []*pb.Transaction
		for i, outcome := range reply.Outcomes {
			if outcome.Error.GetRepeat() {
				again = append(again, pending[i])
			} else {
				assert.Equal(t, len(result), len(outcome.ReplayedResult))
			}
		}
		require.Less(t, len(again), len(pending))
		pending = again
	}
}

func TestClaimsLeaveStreamsForHeartbeats(t *testing.T) {
	t.Parallel()
	const calls = 3
	a := start(t, newSQLite(t), Options{MaxCalls: calls})
	holder := a.register("one")
	a.create("ada")
	a.claim(a.register("two"), "ada")
	web := a.http(a.token, true)
	web.HTTP2 = &http.HTTP2Config{StrictMaxConcurrentRequests: true} // as gRPC does, it waits for a stream on its one connection
	web.MaxConnsPerHost = 1
	client := rpc.NewCustodyServiceClient(connect.NewClient(connecthttp.NewTransport(web, a.url, connecthttp.WithGRPC())))
	beat := func() {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		defer cancel()
		_, err := client.Sync(ctx, &pb.SyncRequest{Holder: holder})
		require.NoError(t, err)
	}
	beat()
	for range calls {
		go func() { _, _ = client.Claim(t.Context(), claimOf(holder, "ada", 30_000)) }()
	}
	require.Eventually(t, func() bool {
		_, metrics := a.fetch(a.token, "/metrics", "")
		return strings.Contains(metrics, fmt.Sprintf("\ncustody_calls_in_flight %d\n", calls))
	}, time.Minute, 10*time.Millisecond)
	beat()
	_, err := client.Claim(t.Context(), claimOf(holder, "ada", 30_000))
	assert.Equal(t, overloaded, detailOf(t, err).Code, "a claim too many is refused, and keeps no stream")
}

func TestDeleteWithAStaleVersion(t *testing.T) {
	onEachEngine(t, func(t *testing.T, a, b *instance) {
		remove := func(on *pb.Basis) *pb.Transaction { return writes(&pb.Write{On: on, Delete: true}) }
		a.create("ada", "bob", "cyd")

		stale := asRead(a.get("ada"))
		b.must(writes(set(stale, parts{"gold": "11"})))
		assert.Equal(t, "conflict", a.code(remove(stale)))
		stale.Stamp = a.get("ada").Stamp
		assert.Equal(t, "conflict", a.code(remove(stale)), "the version counts even with the current stamp")
		assert.Equal(t, "11", a.get("ada").Parts["gold"])

		// The first instance still remembers the version that the second has replaced.
		bob := a.claim(a.register("one"), "bob")
		b.must(writes(set(held(bob, 0), parts{"gold": "12"})))
		for _, in := range []*instance{a, b} {
			assert.Equal(t, "conflict", in.code(remove(held(bob, 0))))
		}
		assert.Equal(t, "12", a.get("bob").Parts["gold"])
		a.must(remove(held(bob, 1)))

		first := asRead(a.get("cyd"))
		a.must(remove(first))
		a.create("cyd")
		assert.Equal(t, "conflict", b.code(remove(first)), "a new record of the same ID is another record")
		assert.Equal(t, "10", a.get("cyd").Parts["gold"])
	})
}
