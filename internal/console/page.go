package console

import (
	"bytes"
	"html/template"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
)

const pageRows = 50

// pages has a template set for each page. They are parsed on first use, so that other commands do not pay for them.
var pages = sync.OnceValue(func() map[string]*template.Template {
	layout := template.Must(template.New("layout.html").Funcs(template.FuncMap{
		"link": link, "about": about, "text": text, "plain": plain, "sentence": sentence, "preview": newPreview,
		"count": count, "size": size, "ago": ago, "millis": millis, "elapsed": elapsed, "exact": exact, "signed": signed, "fields": fieldsOf,
	}).ParseFS(files, "templates/layout.html", "templates/*.part.html"))
	sets := map[string]*template.Template{}
	names, _ := fs.Glob(files, "templates/*.page.html") // the pattern is valid
	for _, name := range names {
		sets[strings.TrimSuffix(path.Base(name), ".page.html")] = template.Must(template.Must(layout.Clone()).ParseFS(files, name))
	}
	return sets
})

// visit is one request.
type visit struct {
	*http.Request
	w     http.ResponseWriter
	query url.Values
	user  auth.Identity
}

// target returns the record that a page is about. It always travels in the query: a path is cleaned of slashes and
// dots, and a form changes line breaks.
func (v *visit) target() (kind, id string) { return v.query.Get("kind"), v.query.Get("id") }

// skip returns how many rows the pages before this one had.
func (v *visit) skip() int {
	n, _ := strconv.Atoi(v.query.Get("skip"))
	return max(n, 0)
}

// frame is what every template gets.
type frame struct {
	Title, Section string
	User           auth.Identity
	Admin          bool
	Done           string
	Problem        *problem
	Page           any // the page's own data
}

// outcomes are what the query's "done" may announce after a redirect.
var outcomes = map[string]string{
	string(admin.Edited):     "The edit is saved, and is in the audit log.",
	string(admin.Fenced):     "The record was released by force. No later write of its old holder can land.",
	string(admin.Deleted):    "The record is deleted. This entry keeps its last value.",
	string(admin.Erased):     "The record is erased, with its history and its letters.",
	string(admin.HandedOver): "The holder has let go.",
	string(admin.WasFree):    "The record was free already.",
	string(admin.Superseded): admin.SupersededText,
	string(admin.Mailed):     "The letter is sent, and is in the audit log.",
	resumed:                  "This letter had been sent to all before, for the same reason. Nobody gets it a second time.",
	repeated:                 "This had been done already, as the entry below shows. It was not done again.",
}

const repeated, resumed = "repeated", "resumed"

// announce leads to the outcome of a change: the record, or the audit entry if that has more to tell.
func (v *visit) announce(e admin.Entry) error {
	switch {
	case e.Repeated:
		return v.redirect(link("/audit/entry", "entry", e.Entry, "done", repeated))
	case e.Takeover || e.Action == admin.Deleted || e.Action == admin.Erased:
		return v.redirect(link("/audit/entry", "entry", e.Entry, "done", string(e.Action)))
	}
	return v.redirect(about("/record", e.Kind, e.ID, "done", string(e.Action)))
}

func (v *visit) show(name, title string, data any) error { return v.refuse(nil, name, title, data) }

// refuse shows a page under a problem, if p is not nil.
func (v *visit) refuse(p *problem, name, title string, data any) error {
	section, _, _ := strings.Cut(v.URL.Path[1:], "/")
	var page bytes.Buffer
	err := pages()[name].Execute(&page, frame{title, section, v.user, v.user.Role.Allows(auth.Admin), v.outcome(), p, data})
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if p != nil {
		v.w.WriteHeader(p.Status)
	}
	_, _ = page.WriteTo(v.w)
	return nil
}

func (v *visit) showJSON(data []byte) error {
	v.w.Header().Set("Content-Type", "text/plain; charset=utf-8") // a browser's JSON viewer would round numbers
	_, _ = io.WriteString(v.w, source(data)+"\n")
	return nil
}

// link returns a page's address with a query of names and values, less those that are empty.
func link(page string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return (&url.URL{Path: page, RawQuery: query.Encode()}).String()
}

// about is link for a page about one record.
func about(page, kind, id string, pairs ...string) string {
	return link(page, append(pairs, "kind", kind, "id", id)...)
}

// pager has the addresses of a list's first and next page, where the list has such a page other than this one.
type pager struct{ First, Next string }

// pageOf returns the rows of a list in memory that the query's "skip" asks for.
func pageOf[T any](v *visit, all []T) ([]T, pager) {
	rest := all[min(v.skip(), len(all)):]
	return rest[:min(pageRows, len(rest))], v.pager("skip", strconv.Itoa(v.skip()+pageRows), len(rest) > pageRows)
}

// pager pages by one name of the query, whose value on the next page is next.
func (v *visit) pager(name, next string, more bool) (p pager) {
	u, query := url.URL{Path: v.URL.Path}, v.URL.Query()
	if query.Has(name) {
		query.Del(name)
		u.RawQuery = query.Encode()
		p.First = u.String()
	}
	if more {
		query.Set(name, next)
		u.RawQuery = query.Encode()
		p.Next = u.String()
	}
	return p
}

// take returns up to n rows after the first skip, and whether more follow. It keeps only what convert makes of each.
func take[T, Row any](all iter.Seq2[T, error], skip, n int, convert func(T) Row) (rows []Row, more bool, err error) {
	for v, err := range all {
		switch {
		case err != nil:
			return nil, false, err
		case skip > 0:
			skip--
		case len(rows) == n:
			return rows, true, nil
		default:
			rows = append(rows, convert(v))
		}
	}
	return rows, false, nil
}

func whole[T any](v T) T { return v }

func last[T any](rows []T) (v T) {
	if len(rows) > 0 {
		v = rows[len(rows)-1]
	}
	return v
}
