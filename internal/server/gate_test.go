package server

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"connectrpc.com/grpcreflect/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/custody/custody/internal/auth"
	pb "github.com/custody/custody/proto/custody/v1"
	rpc "github.com/custody/custody/proto/custody/v1/custodyv1connect"
)

const api = "/" + rpc.CustodyServiceName + "/"

// fetch posts JSON, or gets the path if there is no body.
func (in *instance) fetch(token, path, body string) (status int, text string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	r, err := http.NewRequestWithContext(in.t.Context(), method, in.url+path, strings.NewReader(body))
	require.NoError(in.t, err)
	r.Header.Set("Content-Type", "application/json")
	reply, err := in.http(token, false).Do(r)
	require.NoError(in.t, err)
	return readReply(in.t, reply)
}

func readReply(t testing.TB, reply *http.Response) (status int, text string) {
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(data)
}

// slowCall is a Commit of which only the header has been sent.
type slowCall struct {
	t *testing.T
	net.Conn
	replies *bufio.Reader
}

func (in *instance) beginCommit(t *testing.T, token string, length int, header string) slowCall {
	conn, err := net.Dial("tcp", strings.TrimPrefix(in.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %sCommit HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n%s\r\n",
		api, token, length, header)
	require.NoError(t, err)
	return slowCall{t, conn, bufio.NewReader(conn)}
}

// admitted returns once the server has started to read the body of a Commit.
func (in *instance) admitted(t *testing.T, length int) slowCall {
	call := in.beginCommit(t, in.token, length, "Expect: 100-continue\r\n")
	status, _ := call.reply()
	require.Equal(t, http.StatusContinue, status)
	return call
}

func (c slowCall) reply() (status int, text string) {
	reply, err := http.ReadResponse(c.replies, nil)
	require.NoError(c.t, err)
	return readReply(c.t, reply)
}

func TestEveryCallNeedsARole(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	reader, admin := a.newToken(auth.ReadOnly), a.newToken(auth.Admin)
	reads := map[protoreflect.Name]bool{"Get": true, "List": true, "ListMail": true, "ListMailboxes": true, "GetOnce": true, "GetRules": true, "Find": true, "Count": true, "Rank": true, "ListIndexes": true}
	methods := pb.File_custody_v1_custody_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		name := methods.Get(i).Name()
		for token, want := range map[string]int{"": 401, a.token + "A": 401, reader: 403, a.token: 0, admin: 0} {
			status, text := a.fetch(token, api+string(name), "{}")
			if want == 0 || token == reader && reads[name] {
				assert.Contains(t, []int{200, 400}, status, "%s: %s", name, text)
			} else {
				assert.Equal(t, want, status, "%s: %s", name, text)
			}
		}
	}
	for path, body := range map[string]string{
		"/metrics": "", "/grpc.health.v1.Health/Check": "{}", api + "Unknown": "{}",
		"/" + grpcreflect.ReflectV1ServiceName + "/ServerReflectionInfo": "{}",
	} {
		status, _ := a.fetch("", path, body)
		assert.Equal(t, 401, status, path)
	}
	for _, path := range []string{"/healthz", "/readyz"} {
		status, _ := a.fetch("", path, "")
		assert.Equal(t, 200, status, path)
	}
}

func TestRefusalsDoNotWaitForTheBody(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{MaxCalls: 1, ReadTimeout: time.Hour, Drain: time.Millisecond})
	status, _ := a.beginCommit(t, "custody_nobody_A", 100, "").reply()
	assert.Equal(t, 401, status)
	status, text := a.beginCommit(t, a.token, maxCommitBody+1, "").reply()
	assert.Equal(t, 400, status)
	assert.Contains(t, text, "the limit is 41943040")

	a.admitted(t, 100)
	status, text = a.beginCommit(t, a.token, 100, "").reply()
	assert.Equal(t, 429, status)
	assert.Contains(t, text, "in flight")
	assert.NotEmpty(t, a.register("heartbeats have slots of their own"))
}

func TestSlowClientIsDropped(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{ReadTimeout: time.Second})
	holder := a.register("one")
	cursor := a.sync(holder, "").Cursor
	polled := make(chan error, 1)
	go func() {
		_, err := a.Sync(t.Context(), &pb.SyncRequest{Holder: holder, Cursor: cursor})
		polled <- err
	}()
	status, text := a.beginCommit(t, a.token, 100, "").reply()
	assert.NotEqual(t, 200, status)
	assert.Contains(t, text, "too slowly")
	assert.NoError(t, <-polled, "waiting for news is not being slow")
}

func TestLimitsOfACall(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{MaxBytes: 10 * transactionWeight, Drain: time.Millisecond})
	a.fillRoom(t)
	empty := func(n int) (all []*pb.Transaction) {
		for range n {
			all = append(all, new(pb.Transaction))
		}
		return all
	}
	for _, grpc := range []bool{false, true} {
		client := rpc.NewCustodyServiceClient(a.dial(a.token, grpc))
		commit := func(all ...*pb.Transaction) error {
			_, err := client.Commit(t.Context(), &pb.CommitRequest{Transactions: all})
			return err
		}
		assert.Equal(t, "invalid", detailOf(t, commit(empty(maxItems+1)...)).Code)
		for _, err := range []error{commit(empty(11)...), commit(&pb.Transaction{RequestId: strings.Repeat("x", 11*transactionWeight)})} {
			assert.Equal(t, overloaded, detailOf(t, err).Code)
			assert.True(t, detailOf(t, err).Repeat)
		}
		assert.Eventually(t, func() bool { return commit(empty(9)...) == nil }, time.Minute, time.Millisecond, "the room is given back")
	}
	// gRPC does not announce the length.
	_, err := rpc.NewCustodyServiceClient(a.dial(a.token, true)).Get(t.Context(), &pb.GetRequest{Id: strings.Repeat("x", maxOtherBody)})
	assert.Equal(t, "invalid", detailOf(t, err).Code)
	assert.Contains(t, err.Error(), "1048576")

	status, text := a.fetch(a.token, api+"Commit", `{"transactions": [{"cheks": []}]}`)
	assert.Equal(t, 400, status)
	assert.Contains(t, text, "cheks")
}

func TestDrainFinishesACallInFlight(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	body := `{"transactions": [{"requestId": "1", "writes": [{"on": {"kind": "player", "id": "ada"}, "schema": 0}]}]}`
	call := a.admitted(t, len(body))
	go a.stop()
	<-a.server.service.draining.Done()
	assert.Error(t, a.server.ready())
	_, err := io.WriteString(call, body)
	require.NoError(t, err)
	status, text := call.reply()
	assert.Equal(t, 200, status)
	assert.Regexp(t, `"version": ?"1"`, text)
}

func TestGRPCReflectionAndMetrics(t *testing.T) {
	t.Parallel()
	a := start(t, newSQLite(t), Options{})
	a.CustodyServiceClient = rpc.NewCustodyServiceClient(a.dial(a.token, true))
	a.create("ada")
	_, err := a.Get(t.Context(), &pb.GetRequest{Kind: "player", Id: "bob"})
	assert.Equal(t, connect.CodeNotFound, connect.CodeOf(err))
	assert.Equal(t, "bob", detailOf(t, err).Id)

	reader := a.newToken(auth.ReadOnly)
	stream := grpcreflect.NewClient(a.dial(reader, true)).NewStream(t.Context())
	names, err := stream.ListServices()
	require.NoError(t, err)
	assert.Contains(t, names, protoreflect.FullName(rpc.CustodyServiceName))
	files, err := stream.FileContainingSymbol(rpc.CustodyServiceName)
	require.NoError(t, err)
	assert.Equal(t, "custody/v1/custody.proto", files[0].GetName())
	_ = stream.Close()

	_, text := a.fetch(reader, "/metrics", "")
	assert.Contains(t, text, `custody_transactions_total{outcome="committed"} 1`)
	assert.Contains(t, text, `custody_call_seconds_count{method="Get",status="not_found"} 1`)
}
