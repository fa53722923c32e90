package rollback

import (
	"context"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/history"
	"github.com/custody/custody/internal/record"
)

// recallLetters undoes the sending of each letter that would be left waiting for a record which the rollback removes.
// A letter's version is that of its recipient, so one above the recipient's point is for a later record.
func (c *closure) recallLetters(ctx context.Context) error {
	stranded := func(letter record.Key, version int64) bool {
		to, _, _, _ := letter.Letter()
		m := c.members[to]
		return m != nil && m.replaced() && version > m.to.Version
	}
	var recipients []*member
	var letters []record.Key
	for key, m := range c.members {
		if !key.Reserved() && m.replaced() && m.covered != m.to.Ended {
			m.covered, recipients = m.to.Ended, append(recipients, m)
		} else if m.to.Exists() && stranded(key, m.to.Version) {
			letters = append(letters, key)
		}
	}
	waiting, err := each(ctx, mailboxes, recipients, func(ctx context.Context, m *member) (keys []record.Key, _ error) {
		for r, err := range c.core.Scan(ctx, engine.Range{Prefix: m.to.Key.Mail(), Tombstones: true}) {
			if err != nil {
				return nil, err
			} else if c.members[r.Key] == nil && r.Exists() && stranded(r.Key, r.Version) {
				keys = append(keys, r.Key)
			}
		}
		return keys, nil
	})
	if err != nil {
		return err
	}
	letters = append(letters, slices.Concat(waiting...)...)
	found, err := each(ctx, batchKeys, letters, func(ctx context.Context, key record.Key) (finding, error) {
		for p, err := range c.core.History.Since(ctx, key, 0) {
			if err != nil || !p.Exists() && !c.request.Alone {
				return finding{point: p}, err
			}
			break
		}
		return finding{cause: Stranded}, nil
	})
	for i, f := range found {
		c.accept(letters[i], f, f.point.Commit)
	}
	return err
}

// replaced reports whether the record at the member's point, if there is one, is not the only one since.
func (m *member) replaced() bool { return m.reborn || !m.to.Exists() }

// findStranded finds the letters that would return to a record which has been deleted since, and stays so.
func (c *closure) findStranded(ctx context.Context) error {
	var letters []*member
	var recipients []record.Key
	for key, m := range c.members {
		if to, _, _, ok := key.Letter(); ok && m.to.Exists() && !m.now.Exists() {
			letters, recipients = append(letters, m), append(recipients, to)
		}
	}
	for batch := range slices.Chunk(recipients, batchKeys) {
		heads, err := c.load(ctx, false, batch...)
		if err != nil {
			return err
		}
		for i, r := range heads {
			recipient := history.PointOf(r.Head)
			if m := c.members[r.Key]; m != nil {
				recipient = m.to
			}
			// One that lost its recipient before the state that it returns to was stranded then too.
			if letter := letters[i].to; recipient.Began > letter.Ended && (!recipient.Exists() || letter.Version < recipient.Born) {
				c.obstruct(Stranded, letter.Key)
			}
		}
		letters = letters[len(batch):]
	}
	return nil
}
