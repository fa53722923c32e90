package console

import (
	"context"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
)

// erasure is the page that asks before an erasure.
type erasure struct {
	admin.Found
	Reason string
}

// askToErase shows the record as it is now. failed is the error of the attempt before, if there was one.
func (c *console) askToErase(v *visit, failed error) error {
	kind, id := v.target()
	found, err := c.admin.Look(v.Context(), kind, id)
	var p *problem
	if failed != nil {
		if p = describe(failed); err != nil {
			return failed
		}
		if fault.CodeOf(failed) != fault.Conflict { // the form stays the same request, which then finishes what it began
			found.Life = v.PostForm.Get("life")
		}
	} else if err != nil {
		return err
	}
	return v.refuse(p, "erase", "Erase "+id, erasure{found, v.reason()})
}

func (c *console) erasePage(v *visit) error { return c.askToErase(v, nil) }

func (c *console) erase(v *visit) error {
	by, err := v.justified()
	if err != nil {
		return c.askToErase(v, err)
	}
	kind, id := v.target()
	// An erasure takes several commits, and closing the tab must not leave it half done.
	e, err := c.admin.EraseSeen(context.WithoutCancel(v.Context()), kind, id, v.PostForm.Get("life"), by)
	if err != nil {
		return c.askToErase(v, err)
	}
	return v.announce(e)
}
