package console

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
)

// mailingStall is how long a mailing that runs elsewhere may send nothing before it is shown as unfinished.
const mailingStall = 10 * time.Second

// mailings runs letters to all in the background, so that they outlast the request and its proxy's patience.
type mailings struct {
	core  *core.Core
	admin *admin.Admin

	mu   sync.Mutex
	runs map[string]*problem // nil while this instance runs the mailing, and then why it stopped
}

// run carries a mailing on, unless it is done or this instance is at it already.
func (ms *mailings) run(m admin.Mailing) {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	if failure, known := ms.runs[m.ID]; m.Done || known && failure == nil {
		return
	}
	ms.runs[m.ID] = nil
	ms.core.Background.Go(func() {
		_, err := ms.admin.RunMailing(ms.core.Background.Context(), m.ID, nil)
		ms.mu.Lock()
		defer ms.mu.Unlock()
		if delete(ms.runs, m.ID); err != nil {
			ms.runs[m.ID] = describe(err)
			ms.core.Logger.Warn("custody: a mailing has stopped; resume it in the console", slog.String("mailing", m.ID), slog.Any("error", err))
		}
	})
}

// mailing is an admin.Mailing as a page shows it.
type mailing struct {
	admin.Mailing
	State   string   // "done", "sending" or "unfinished"
	Failure *problem // why this instance's run stopped, if it has
}

func (ms *mailings) view(m admin.Mailing) mailing {
	ms.mu.Lock()
	defer ms.mu.Unlock()
	switch failure, known := ms.runs[m.ID]; {
	case m.Done:
		return mailing{Mailing: m, State: "done"}
	case known && failure == nil, time.Since(m.Active) < mailingStall:
		return mailing{m, "sending", failure}
	default:
		return mailing{m, "unfinished", failure}
	}
}

func mailingLink(id string, repeat bool) string {
	if repeat {
		return link("/mailings/one", "mailing", id, "done", resumed)
	}
	return link("/mailings/one", "mailing", id)
}

func (c *console) mailingsPage(v *visit) error {
	kinds, err := c.admin.Kinds(v.Context())
	if err != nil {
		return err
	}
	var all []mailing
	for m, err := range c.admin.Mailings(v.Context()) {
		if err != nil {
			return err
		}
		m.Value = nil
		all = append(all, c.mailings.view(m))
	}
	slices.SortFunc(all, func(a, b mailing) int { return b.Started.Compare(a.Started) })
	rows, pages := pageOf(v, all)
	return v.show("mailings", "Mailings", struct {
		Kinds    []string
		Mailings []mailing
		Pager    pager
	}{kinds, rows, pages})
}

func (c *console) mailingPage(v *visit) error {
	m, err := c.admin.Mailing(v.Context(), v.query.Get("mailing"))
	if err != nil {
		return err
	}
	page := struct {
		mailing
		By admin.By // zero if the game sent it
	}{mailing: c.mailings.view(m)}
	for e, err := range c.admin.SentTo(v.Context(), admin.Sending{Kind: m.Kind, All: true}) {
		if err != nil {
			return err
		} else if e.Mailing == m.ID {
			page.By = e.By
			break
		}
	}
	return v.show("mailing", "Letter to every "+m.Kind, page)
}

// resumeMailing needs no reason, since the mailing's audit entry has one.
func (c *console) resumeMailing(v *visit) error {
	m, err := c.admin.Mailing(v.Context(), v.query.Get("mailing"))
	if err != nil {
		return err
	}
	c.mailings.run(m)
	return v.redirect(mailingLink(m.ID, false))
}
