package console

import (
	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/admin"
)

// withoutValues drops what a list does not show, since each value may be as large as a record.
func withoutValues(e admin.Entry) admin.Entry {
	e.Old, e.New = nil, nil
	return e
}

func (c *console) audit(v *visit) error {
	kind, id := v.target()
	filter := admin.AuditFilter{Kind: kind, ID: id, After: v.query.Get("after")}
	entries, more, err := take(c.admin.Audit(v.Context(), filter), 0, pageRows, withoutValues)
	if err != nil {
		return err
	}
	return v.show("audit", "Audit log", struct {
		admin.AuditFilter
		Entries []admin.Entry
		Pager   pager
	}{filter, entries, v.pager("after", last(entries).Entry, more)})
}

func (c *console) entry(v *visit) (err error) {
	var page struct {
		admin.Entry
		Diffs []diff
	}
	if page.Entry, err = c.admin.AuditEntry(v.Context(), v.query.Get("entry")); err != nil {
		return err
	}
	changes, err := between(page.Old, page.New)
	if err != nil {
		return err
	}
	if page.Diffs, err = diffs(changes); err != nil {
		return err
	}
	return v.show("entry", "Audit entry", page)
}

func (c *console) entryJSON(v *visit) error {
	e, err := c.admin.AuditEntry(v.Context(), v.query.Get("entry"))
	if err != nil {
		return err
	}
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return v.showJSON(data)
}
