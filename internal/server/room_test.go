package server

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
	pb "github.com/custody/custody/proto/custody/v1"
)

// fillRoom stalls a commit that is larger than the room, and returns a function that ends it.
func (in *instance) fillRoom(t *testing.T) (free func()) {
	const size = 256 << 10
	call := in.admitted(t, size+1)
	_, err := call.Write(bytes.Repeat([]byte(" "), size))
	require.NoError(t, err)
	require.Eventually(t, in.server.service.room.writes.spare.Load, time.Minute, time.Millisecond)
	return func() { call.Close() }
}

// stall makes a call and reads only the status of its reply.
func (in *instance) stall(t *testing.T, method, body string) int {
	conn, err := net.Dial("tcp", strings.TrimPrefix(in.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	_, err = fmt.Fprintf(conn, "POST %s%s HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
		api, method, in.token, len(body), body)
	require.NoError(t, err)
	var status int
	_, err = fmt.Fscanf(conn, "HTTP/1.1 %d", &status)
	require.NoError(t, err)
	return status
}

func TestSlowReadersAreBoundedAndLeaveRoomForSaves(t *testing.T) {
	onEachEngine(t, func(t *testing.T, first, _ *instance) {
		big := text(8 << 20) // more than the sockets buffer
		first.must(&pb.Transaction{Writes: []*pb.Write{set(missing("ada"), parts{"bag": big})}, Sends: gift("ada", big), Once: &pb.Once{Key: "k", Request: "1", Result: big}})
		a := start(t, first.db, Options{MaxBytes: 20 << 20, Drain: time.Millisecond})
		calls := [][2]string{
			{"List", `{"kind": "player"}`}, {"Get", `{"kind": "player", "id": "ada"}`},
			{"ListMail", `{"kind": "player", "id": "ada", "mailbox": "gifts"}`}, {"GetOnce", `{"key": "k", "request": "1"}`},
		}
		for _, call := range calls[:2] { // one in the half of the room that reads may use, and one beyond it
			require.Equal(t, 200, a.stall(t, call[0], call[1]))
		}
		for _, call := range calls {
			assert.Equal(t, 429, a.stall(t, call[0], call[1]), call[0])
		}
		a.must(writes(set(missing("bob"), parts{"bag": text(100 << 10)})))
		a.claim(a.register("one"), "bob")
	})
}

func TestRecordsThatAWriteReadsTakeRoom(t *testing.T) {
	onEachEngine(t, func(t *testing.T, first, _ *instance) {
		first.must(writes(set(missing("ada"), parts{"bag": text(100 << 10)})))
		a := start(t, first.db, Options{MaxBytes: 64 << 10, Drain: time.Millisecond})
		claim := claimOf(a.register("one"), "ada", 0)
		free := a.fillRoom(t)
		_, err := a.Claim(t.Context(), claim)
		assert.Equal(t, overloaded, detailOf(t, err).Code)
		assert.Empty(t, first.get("ada").Holder)

		// A transaction that is turned away has no outcome, so its repeat commits.
		tx := writes(set(asRead(first.get("ada")), parts{"gold": "1"}))
		_, other := a.server.service.room.transactions.open(t.Context())
		require.NoError(t, other.take(1<<20))
		refused := a.commit(tx).Error
		assert.Equal(t, overloaded, refused.GetCode())
		assert.True(t, refused.GetRepeat())
		other.close()
		a.must(tx)

		free()
		assert.Eventually(t, func() bool { _, err := a.Claim(t.Context(), claim); return err == nil }, time.Minute, time.Millisecond)
	})
}

func TestShareCountsEachRecordOnceAndGivesAllBack(t *testing.T) {
	t.Parallel()
	r := newRoom(20 << 20)
	_, s := r.transactions.open(t.Context())
	for range 3 {
		require.NoError(t, s.Hold("first", record.MaxRecordSize))
	}
	assert.EqualValues(t, record.MaxRecordSize-freeBytes, r.used.Load())
	for i := 1; i < record.MaxTxSize/record.MaxRecordSize; i++ {
		require.NoError(t, s.Hold(record.Key(fmt.Sprint(i)), record.MaxRecordSize))
	}
	assert.ErrorIs(t, s.Hold("last", 1), fault.Invalid)
	s.close()
	assert.Error(t, s.take(1<<20), "a load that was given up may still be running")
	assert.Zero(t, r.used.Load())
	assert.False(t, r.transactions.spare.Load())
}

// It is not parallel, because it counts what the whole process allocates.
func TestListsAreCountedBeforeTheyAreDecoded(t *testing.T) {
	a := start(t, newSQLite(t), Options{})
	field := func(n protowire.Number, value []byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, n, protowire.BytesType), value)
	}
	const n = 1_100_000
	framed := func(message []byte) []byte {
		size := len(message)
		return append([]byte{0, byte(size >> 24), byte(size >> 16), byte(size >> 8), byte(size)}, message...)
	}
	transactions, checks := bytes.Repeat(field(1, nil), n), field(1, bytes.Repeat(field(3, nil), n))
	for name, c := range map[string]struct {
		method, contentType string
		body                []byte
	}{
		"transactions":      {"Commit", "application/proto", transactions},
		"checks":            {"Commit", "application/proto", checks},
		"gRPC transactions": {"Commit", "application/grpc", framed(transactions)},
		"gRPC sessions":     {"Sync", "application/grpc", framed(bytes.Repeat(field(3, nil), 500_000))},
		"JSON transactions": {"Commit", "application/json", []byte(`{"transactions":[` + strings.Repeat("{},", n) + `{}]}`)},
		"JSON checks":       {"Commit", "application/json; charset=utf-8", []byte(`{"transactions":[{"checks":[` + strings.Repeat("{},", n) + `{}]}]}`)},
	} {
		r, err := http.NewRequestWithContext(t.Context(), http.MethodPost, a.url+api+c.method, bytes.NewReader(c.body))
		require.NoError(t, err)
		r.Header.Set("Content-Type", c.contentType)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		reply, err := a.http(a.token, c.contentType == "application/grpc").Do(r)
		require.NoError(t, err)
		answer, _ := io.ReadAll(reply.Body)
		reply.Body.Close()
		runtime.ReadMemStats(&after)
		assert.Contains(t, string(answer)+reply.Trailer.Get("Grpc-Message"), "the limit is 1000", name)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(12*len(c.body)), name)
	}
}
