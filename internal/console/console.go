// Package console is the web console of `custody serve`: pages over package admin, rendered on the server.
// docs/admin.md is its manual.
package console

import (
	"cmp"
	"embed"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/rollback"
	"github.com/custody/custody/internal/server"
	"github.com/custody/custody/internal/txn"
)

//go:embed templates static snippets
var files embed.FS

const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Limits of a form's body.
const (
	maxLoginForm = 4 << 10
	maxKeptForm  = 256 << 10        // from someone who is not let in, so that the page can give the text back
	maxForm      = 12 * maxEditable // a text and earlier ones; a browser sends a line break as six bytes
)

type console struct {
	core     *core.Core
	admin    *admin.Admin
	logins   logins
	census   *census
	history  *history
	mailings *mailings
	hosts    []string
	origins  *http.CrossOriginProtection

	rollbacks *rollback.Rollbacks
	readTime  time.Duration
}

// New returns the console of s, to be mounted at "/". It keeps its charts' history until c closes.
//
// The console answers to IP addresses, localhost and hosts. A host may start with "*.", which stands for one label.
func New(c *core.Core, s *server.Server, hosts []string) http.Handler {
	a := admin.New(c)
	con := &console{
		core: c, admin: a, logins: logins{c, txn.NewRunner(c), s.Tokens()},
		census: &census{admin: a, background: c.Background}, history: &history{stats: s.Stats},
		mailings: &mailings{core: c, admin: a, runs: map[string]*problem{}},
		hosts:    []string{"localhost"}, origins: http.NewCrossOriginProtection(),
		rollbacks: rollback.New(c), readTime: readTime,
	}
	for _, host := range hosts {
		con.hosts = append(con.hosts, hostName(host))
	}
	c.Background.Go(func() { con.history.keep(c.Background.Context()) })

	mux := http.NewServeMux()
	for pattern, r := range con.routes() {
		mux.Handle(pattern, con.guard(r))
	}
	mux.Handle("GET /", con.guard(route{handle: con.missing}))
	mux.Handle("/", http.NotFoundHandler()) // from which a gRPC client learns that its service is unknown
	return mux
}

// route is a handler and the role that it takes. Without a role it is open to all.
type route struct {
	role   auth.Role
	handle func(*visit) error
}

func (c *console) routes() map[string]route {
	return map[string]route{
		"GET /static/{file}":   {"", c.static},
		"GET /login":           {"", c.loginPage},
		"POST /login":          {"", c.login},
		"POST /logout":         {"", c.logout},
		"GET /{$}":             {auth.ReadOnly, c.overview},
		"GET /servers":         {auth.ReadOnly, c.servers},
		"GET /records":         {auth.ReadOnly, c.records},
		"GET /record":          {auth.ReadOnly, c.record},
		"GET /record/holder":   {auth.ReadOnly, c.holder},
		"GET /record/json":     {auth.ReadOnly, c.recordJSON},
		"GET /record/mail":     {auth.ReadOnly, c.mail},
		"GET /record/letter":   {auth.ReadOnly, c.letterJSON},
		"GET /audit":           {auth.ReadOnly, c.audit},
		"GET /audit/entry":     {auth.ReadOnly, c.entry},
		"GET /audit/json":      {auth.ReadOnly, c.entryJSON},
		"GET /start":           {auth.ReadOnly, c.startPage},
		"GET /mailings":        {auth.ReadOnly, c.mailingsPage},
		"GET /mailings/one":    {auth.ReadOnly, c.mailingPage},
		"POST /mailings/one":   {auth.Admin, c.resumeMailing},
		"GET /mailings/send":   {auth.Admin, c.sendPage(true)},
		"POST /mailings/send":  {auth.Admin, c.send(true)},
		"GET /record/send":     {auth.Admin, c.sendPage(false)},
		"POST /record/send":    {auth.Admin, c.send(false)},
		"GET /record/edit":     {auth.Admin, c.editPage},
		"POST /record/edit":    {auth.Admin, c.edit},
		"GET /record/release":  {auth.Admin, c.releasePage},
		"POST /record/release": {auth.Admin, c.release},
		"POST /record/fence":   {auth.Admin, c.fence},
		"GET /record/delete":   {auth.Admin, c.deletePage},
		"POST /record/delete":  {auth.Admin, c.delete},

		"GET /record/timeline":   {auth.ReadOnly, c.timeline},
		"GET /record/point":      {auth.ReadOnly, c.point},
		"GET /record/point/json": {auth.ReadOnly, c.pointJSON},
		"GET /commit":            {auth.ReadOnly, c.commit},
		"GET /asset":             {auth.ReadOnly, c.asset},
		"GET /economy":           {auth.ReadOnly, c.economy},
		"GET /rollback/progress": {auth.ReadOnly, c.progress},
		"GET /rollback":          {auth.Admin, c.rollbackPage},
		"GET /rollback/json":     {auth.Admin, c.planJSON},
		"POST /rollback":         {auth.Admin, c.rollBack},
		"POST /rollback/resume":  {auth.Admin, c.resume},
		"POST /rollback/abandon": {auth.Admin, c.abandon},
		"GET /record/undelete":   {auth.Admin, c.rollbackPage},
		"POST /record/undelete":  {auth.Admin, c.rollBack},
		"GET /record/erase":      {auth.Admin, c.erasePage},
		"POST /record/erase":     {auth.Admin, c.erase},
	}
}

// guard puts a route behind the checks of host, origin, sign-in, role and size.
func (c *console) guard(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		if !c.answersTo(hostName(r.Host)) {
			http.Error(w, "The console does not answer to this host name. If the name is yours, give it to custody serve with --console-host.",
				http.StatusMisdirectedRequest)
			return
		}
		v := &visit{w: w, Request: r, query: r.URL.Query()}
		err := c.admit(v, route.role)
		if err == nil {
			err = route.handle(v)
		}
		if errors.Is(err, errSignedOut) {
			err = signInFirst(v)
		}
		if err == nil {
			return
		}
		p := describe(err)
		if p.Status == http.StatusInternalServerError {
			c.core.Logger.Error("custody: a console page failed", slog.String("page", r.Pattern), slog.Any("error", err))
		}
		// The database's own words name its host and its users.
		if _, worded := errors.AsType[*problem](err); !worded && v.user.Name == "" && p.Status != http.StatusBadRequest {
			p.Text = "The console cannot check who you are just now. The log of custody serve has the cause."
		}
		if err := v.refuse(p, "problem", p.Title, v.typed()); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}

func (c *console) admit(v *visit, role auth.Role) (err error) {
	if c.origins.Check(v.Request) != nil {
		return &problem{http.StatusForbidden, "Refused", "This request came from another site, so nothing was changed."}
	}
	limit := int64(maxLoginForm)
	if role != "" {
		if v.user, err = c.logins.check(v.Context(), v.secret()); err == nil && !v.user.Role.Allows(role) {
			err = &problem{http.StatusForbidden, "Not allowed", "This takes an admin token, and yours has the role " + string(v.user.Role) + "."}
		}
		if err != nil {
			v.Body = http.MaxBytesReader(v.w, v.Body, maxKeptForm)
			_ = v.ParseForm() // the browser still has a larger one
			return err
		}
		limit = maxForm
	}
	v.Body = http.MaxBytesReader(v.w, v.Body, limit)
	err = v.ParseForm()
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return &problem{http.StatusRequestEntityTooLarge, "Too large", "A form may hold " + size(int(limit)) + ". Go back to get your text."}
	} else if err != nil {
		return fault.Wrap(fault.Invalid, err, "the request is malformed")
	}
	return nil
}

func hostName(hostPort string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
}

// answersTo stops DNS rebinding, which needs a name that the other side controls: an address is always safe.
func (c *console) answersTo(host string) bool {
	_, err := netip.ParseAddr(host)
	_, parent, _ := strings.Cut(host, ".")
	return err == nil || slices.Contains(c.hosts, host) || slices.Contains(c.hosts, "*."+parent)
}

func (c *console) static(v *visit) error {
	name := "static/" + v.PathValue("file")
	if _, err := fs.Stat(files, name); errors.Is(err, fs.ErrNotExist) && fs.ValidPath(name) {
		return c.missing(v)
	}
	http.ServeFileFS(v.w, v.Request, files, name)
	return nil
}

// missing is the page of an unknown path. It needs no sign-in, but has the navigation of one.
func (c *console) missing(v *visit) error {
	v.user, _ = c.logins.check(v.Context(), v.secret())
	path, _ := cut(v.URL.Path, 200)
	return v.refuse(&problem{Status: http.StatusNotFound}, "missing", "No such page", path)
}

// problem is an error as the operator sees it.
type problem struct {
	Status      int
	Title, Text string
}

func (p *problem) Error() string { return p.Text }

var problems = map[fault.Code]problem{
	fault.Invalid:        {Status: http.StatusBadRequest, Title: "That is not valid"},
	fault.NotFound:       {Status: http.StatusNotFound, Title: "Not found", Text: "It does not exist."},
	fault.Conflict:       {Status: http.StatusConflict, Title: "Refused: the record has changed"},
	fault.Held:           {Status: http.StatusConflict, Title: "Nothing was changed: the holder may be stuck"},
	fault.KeyReused:      {Status: http.StatusConflict, Title: "Refused: the key is in use"},
	fault.Busy:           {Status: http.StatusServiceUnavailable, Title: "The record is busy"},
	fault.HasMail:        {Status: http.StatusConflict, Title: "Refused: mail is waiting"},
	fault.Schema:         {Status: http.StatusUnprocessableEntity, Title: "Refused: this changes the record's shape"},
	fault.Unavailable:    {Status: http.StatusServiceUnavailable, Title: "The database is unavailable"},
	fault.Timeout:        {Status: http.StatusServiceUnavailable, Title: "That took too long"},
	fault.Canceled:       {Status: http.StatusServiceUnavailable, Title: "Interrupted"},
	fault.OutcomeUnknown: {Status: http.StatusServiceUnavailable, Title: "The outcome is unknown: reload this page to send the form again, which is safe"},
}

func describe(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	p, known := problems[fault.CodeOf(err)]
	if !known {
		return &problem{http.StatusInternalServerError, "Something failed", err.Error()}
	}
	e, _ := errors.AsType[*fault.Error](err)
	var causes []string
	if e.Detail != "" {
		causes = append(causes, e.Detail)
	}
	if e.Err != nil {
		causes = append(causes, admin.Cause(e.Err))
	}
	p.Text = cmp.Or(sentence(strings.Join(causes, ": ")), p.Text)
	return &p
}
