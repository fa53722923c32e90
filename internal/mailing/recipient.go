package mailing

import (
	"cmp"
	"context"

	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/index"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/write"
)

// recipient is the head of a record. A letter sets no condition on it, so its holder is not disturbed.
type recipient struct {
	record.Record
	indexes *index.Set // as write.Addressees asks for them
}

func lookUp(ctx context.Context, c *core.Core, key record.Key) (to recipient, err error) {
	to.indexes = c.Indexes()
	err = c.Retry.Do(ctx, func() error {
		to.Record, err = c.Load(ctx, engine.Query{Key: key})
		return err
	})
	return to, record.About(cmp.Or(err, to.Readable()), key)
}

// send returns a change whose one step creates a letter.
func (to recipient) send(mailbox string, schema int32, value []byte) write.Change {
	letter := write.Create(to.Key.Mailbox(mailbox)+record.Key(record.NewLetterID()), schema, letterParts(value))
	letter.After.Version = to.Version // see Head.Receives
	return write.Change{
		Steps:      []write.Step{letter},
		Addressees: write.Addressees{Heads: map[record.Key]record.Head{to.Key: to.Head}, Indexes: to.indexes},
	}
}
