package console

import "github.com/custody/custody/internal/admin"

// confirm shows the page that asks before a release or a deletion, on the record as it is now.
// failed is the error of the attempt before, if there was one.
func (c *console) confirm(v *visit, page, verb string, failed error) error {
	r, err := c.get(v)
	var p *problem
	switch {
	case failed != nil && err != nil:
		return failed
	case err != nil:
		return err
	case failed != nil:
		p = describe(failed)
	}
	return v.refuse(p, page, verb+" "+r.ID, struct {
		admin.Record
		Reason string
	}{r, v.reason()})
}

func (c *console) releasePage(v *visit) error { return c.confirm(v, "release", "Release", nil) }

func (c *console) release(v *visit) error {
	kind, id := v.target()
	by, err := v.justified()
	if err != nil {
		return c.confirm(v, "release", "Release", err)
	}
	ending, entry, err := c.admin.Release(v.Context(), kind, id, v.PostForm.Get("claim"), by)
	switch {
	case err != nil:
		return c.confirm(v, "release", "Release", err)
	case entry != nil:
		return v.redirect(link("/audit/entry", "entry", entry.Entry))
	}
	return v.redirect(about("/record", kind, id, "done", string(ending)))
}

func (c *console) fence(v *visit) error {
	kind, id := v.target()
	by, err := v.justified()
	if err != nil {
		return c.confirm(v, "release", "Release", err)
	}
	e, err := c.admin.Fence(v.Context(), kind, id, v.PostForm.Get("claim"), by)
	if err != nil {
		return c.confirm(v, "release", "Release", err)
	}
	return v.announce(e)
}

func (c *console) deletePage(v *visit) error { return c.confirm(v, "delete", "Delete", nil) }

func (c *console) delete(v *visit) error {
	kind, id := v.target()
	by, err := v.justified()
	if err != nil {
		return c.confirm(v, "delete", "Delete", err)
	}
	before, _ := c.get(v) // Delete meets any error too
	e, err := c.admin.Delete(v.Context(), admin.Deletion{
		Kind: kind, ID: id, Read: admin.Stamp(v.PostForm.Get("read")), Force: v.PostForm.Has("force"), By: by,
	})
	if err != nil {
		p := describe(err)
		p.Text += " " + c.aftermath(v, before, err)
		return c.confirm(v, "delete", "Delete", p)
	}
	return v.announce(e)
}
