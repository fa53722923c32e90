package core

import (
	"context"
	"iter"
	"slices"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
)

// MailPage is Page for a range of the letters to one key. It leaves out those to earlier records of that key.
func (c *Core) MailPage(ctx context.Context, r engine.Range) (engine.Page, error) {
	for {
		page, err := c.Page(ctx, r)
		if err != nil || len(page.Records) == 0 {
			return page, err
		}
		r.After = page.Last()
		to, _, _, _ := r.After.Letter()
		recipient, err := c.Load(ctx, engine.Query{Key: to})
		if err != nil {
			return engine.Page{}, err
		} else if recipient.Frozen() {
			return engine.Page{}, recipient.Refusal()
		}
		page.Records = slices.DeleteFunc(page.Records, func(letter record.Record) bool { return !recipient.Receives(letter.Head) })
		if len(page.Records) > 0 || !page.More {
			return page, nil
		}
	}
}

// Mail is Scan through MailPage.
func (c *Core) Mail(ctx context.Context, r engine.Range) iter.Seq2[record.Record, error] {
	return c.scan(ctx, r, c.MailPage)
}

// Mailboxes returns up to limit mailboxes in which letters wait for key, in the order of their letters' keys,
// from the one that follows after. It reads at most one page of each mailbox, and retries transient faults.
func (c *Core) Mailboxes(ctx context.Context, key record.Key, after string, limit int) (names []string, err error) {
	r := engine.Range{Prefix: key.Mail(), Limit: 64}
	for more := true; more && len(names) < limit; {
		if after != "" {
			r.After = key.Mailbox(after).End()
		}
		var page engine.Page
		err := c.Retry.Do(ctx, func() (err error) {
			page, err = c.MailPage(ctx, r)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, letter := range page.Records {
			if _, name, _, _ := letter.Key.Letter(); name != after {
				names, after = append(names, name), name
			}
		}
		more = page.More
	}
	return names[:min(limit, len(names))], nil
}
