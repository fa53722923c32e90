package fault

import (
	"context"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestMessage(t *testing.T) {
	for want, err := range map[string]error{
		`custody: not found`:                                       New(NotFound, ""),
		`custody: Claim player "a\nb": held by "eu-1"`:             &Error{Code: Held, Op: "Claim", Kind: "player", ID: "a\nb", Holder: "eu-1"},
		`custody: Tx: unavailable after 3 attempts: no reply: EOF`: &Error{Code: Unavailable, Op: "Tx", Attempts: 3, Detail: "no reply", Err: io.EOF},
		`custody: lost: try 2: conflict: stale`:                    Wrap(Lost, New(Conflict, "stale"), "try %d", 2),
	} {
		assert.EqualError(t, err, want)
	}
}

func TestIsSeesTheCodeAndTheCause(t *testing.T) {
	err := fmt.Errorf("saving: %w", Wrap(Lost, Wrap(Unavailable, io.EOF, ""), ""))
	assert.ErrorIs(t, err, Lost)
	assert.ErrorIs(t, err, io.EOF)
	assert.NotErrorIs(t, err, Conflict)
	assert.Equal(t, Lost, CodeOf(err))
	assert.Empty(t, CodeOf(io.EOF))
}

func TestOnlyAnOutageIsTransient(t *testing.T) {
	assert.True(t, Transient(fmt.Errorf("saving: %w", New(Unavailable, ""))))
	for _, err := range []error{nil, io.EOF, Closed(), New(Timeout, ""), Wrap(OutcomeUnknown, New(Unavailable, ""), "")} {
		assert.False(t, Transient(err), err)
	}
}

func TestContextTellsADeadlineFromACancellation(t *testing.T) {
	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	assert.Equal(t, Canceled, Context(canceled).Code)
	assert.ErrorIs(t, Context(canceled), context.Canceled)

	late, cancel := context.WithDeadline(t.Context(), time.Unix(1, 0))
	defer cancel()
	assert.Equal(t, Timeout, Context(late).Code)
	assert.ErrorIs(t, Context(late), context.DeadlineExceeded)
}

func TestDuringFillsInACopy(t *testing.T) {
	shared := New(Conflict, "")
	named := During(shared, "Put", "player", "alice")
	assert.Equal(t, &Error{Code: Conflict, Op: "Put", Kind: "player", ID: "alice"}, named)
	assert.Equal(t, New(Conflict, ""), shared)
	assert.Equal(t, named, During(named, "Tx", "guild", "red"))

	own := fmt.Errorf("mine: %w", shared)
	assert.Same(t, own, During(own, "Tx", "", ""))
	assert.NoError(t, During(nil, "Tx", "", ""))
}
