package console

import (
	"net/http"
	"strconv"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// glance is how many letters and audit entries a record's own page shows.
const glance = 5

var errRollingBack = &problem{http.StatusConflict, "A rollback holds this record", "It cannot be read or played until the rollback ends."}

// records lists records, unless the query asks for a search.
func (c *console) records(v *visit) (err error) {
	ctx := v.Context()
	page := struct {
		admin.Filter
		Kinds []string
		Rows  []admin.Found
		Pager pager
	}{Filter: admin.Filter{Kind: v.query.Get("kind"), Prefix: v.query.Get("q"), After: v.query.Get("after")}}
	if holder := v.query.Get("holder"); holder != "" {
		if page.Holder, err = strconv.ParseInt(holder, 10, 64); err != nil {
			return fault.New(fault.Invalid, "a server's ID is a whole number")
		}
	}
	if page.Kinds, err = c.admin.Kinds(ctx); err != nil {
		return err
	}
	if page.Prefix != "" && page.Holder == 0 {
		return c.search(v, page.Filter, page.Kinds)
	}
	filter := page.Filter
	if filter.Prefix != "" {
		filter.Prefix = spellings(filter.Prefix)[0]
	}
	var more bool
	page.Rows, more, err = take(c.admin.List(ctx, filter), 0, pageRows, func(s admin.Summary) admin.Found { return admin.Found{Summary: s} })
	if err != nil {
		return err
	}
	end := last(page.Rows)
	if page.Kind == "" {
		end.ID = end.Kind + "/" + end.ID
	}
	page.Pager = v.pager("after", end.ID, more)
	return v.show("records", "Records", page)
}

func (c *console) get(v *visit) (admin.Record, error) {
	kind, id := v.target()
	return c.admin.Get(v.Context(), kind, id)
}

func (c *console) record(v *visit) (err error) {
	var page struct {
		admin.Record
		Gone                  admin.Action
		Letters               []letter
		Entries               []admin.Entry
		MoreMail, MoreEntries bool
	}
	kind, id := v.target()
	found, err := c.admin.Look(v.Context(), kind, id)
	if err != nil && fault.CodeOf(err) != fault.NotFound {
		return err
	} else if found.Holder != nil && found.Holder.State == admin.RollingBack {
		return v.refuse(errRollingBack, "frozen", id, found)
	}
	page.Entries, page.MoreEntries, err = take(c.admin.Audit(v.Context(), admin.AuditFilter{Kind: kind, ID: id}), 0, glance, withoutValues)
	if err != nil {
		return err
	}
	if page.Letters, page.MoreMail, err = c.letters(v, 0, glance); err != nil {
		return err
	}
	page.Record, err = c.get(v)
	if fault.CodeOf(err) == fault.NotFound { // a deleted record still has its history, and perhaps mail
		p := describe(err)
		if page.Kind, page.ID, page.Gone = kind, id, found.Gone; found.Gone == admin.Erased {
			p.Title, p.Text = "Erased", "It was erased at "+found.Changed.Format(time.RFC3339)+", with its history. Nothing can bring it back."
		} else if found.Gone == admin.Deleted {
			p.Title = "Deleted"
		}
		return v.refuse(p, "record", id, page)
	} else if err != nil {
		return err
	}
	return v.show("record", id, page)
}

// holder serves the parts of a record's pages that keep themselves up to date.
func (c *console) holder(v *visit) error {
	kind, id := v.target()
	s, err := c.admin.Summary(v.Context(), kind, id)
	if err != nil {
		return err
	}
	return v.show("holder", id, s)
}

// chosen returns the part of r that the query names, or else all of r.
func (v *visit) chosen(r admin.Record) ([]byte, error) {
	name := v.query.Get("part")
	if name == "" {
		return r.Value, nil
	}
	if data := record.PartData(r.Parts, name); data != nil {
		return data, nil
	}
	return nil, fault.New(fault.NotFound, "the record has no part %.64q", name)
}

func (c *console) recordJSON(v *visit) error {
	r, err := c.get(v)
	if err != nil {
		return err
	}
	data, err := v.chosen(r)
	if err != nil {
		return err
	}
	return v.showJSON(data)
}

// letter is an admin.Letter with a preview in place of its value.
type letter struct {
	admin.Letter
	Preview preview
	Link    string
}

func (c *console) letters(v *visit, skip, n int) ([]letter, bool, error) {
	kind, id := v.target()
	return take(c.admin.Mail(v.Context(), kind, id), skip, n, func(l admin.Letter) letter {
		p := newPreview(l.Value)
		l.Value = nil
		return letter{l, p, about("/record/letter", kind, id, "mailbox", l.Mailbox, "letter", l.ID)}
	})
}

func (c *console) mail(v *visit) error {
	letters, more, err := c.letters(v, v.skip(), pageRows)
	if err != nil {
		return err
	}
	kind, id := v.target()
	return v.show("mail", "Mail to "+id, struct {
		Kind, ID string
		Letters  []letter
		Pager    pager
	}{kind, id, letters, v.pager("skip", strconv.Itoa(v.skip()+pageRows), more)})
}

func (c *console) letterJSON(v *visit) error {
	kind, id := v.target()
	for l, err := range c.admin.Mail(v.Context(), kind, id) {
		if err != nil {
			return err
		}
		if l.Mailbox == v.query.Get("mailbox") && l.ID == v.query.Get("letter") {
			return v.showJSON(l.Value)
		}
	}
	return &problem{http.StatusNotFound, "Not found", "No such letter waits. The game may have taken it."}
}
