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
