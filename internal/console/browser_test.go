package console

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/testing/testbed"
)

// tab is a tab of a real Chromium.
type tab struct {
	*testing.T
	ctx context.Context
	url string

	mu     sync.Mutex
	alarms []string // policy violations, script errors, dialogs and requests to other origins
}

func newTab(t *testing.T, url string) *tab {
	path := testbed.Need(t, "chromium", "install Chromium, for instance with apt-get install chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.StartTimeout(2*time.Minute), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// Chromium keeps a page whole only at times. Fetching it again is the harder case, and is then the only one.
		chromedp.Flag("disable-back-forward-cache", true))
	b := &tab{T: t, url: url}
	ctx, giveUp := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(giveUp)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	b.ctx, stop = chromedp.NewContext(ctx, chromedp.WithListener(b.watch))
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(b.ctx)) // the browser lives as long as the context of its first run
	return b
}

// bounded ends the wait for an element that never comes.
func (b *tab) bounded() context.Context {
	ctx, cancel := context.WithTimeout(b.ctx, 40*time.Second)
	b.Cleanup(cancel)
	return ctx
}

func (b *tab) watch(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *log.EventEntryAdded:
		if e.Entry.Source == log.EntrySourceSecurity {
			b.alarms = append(b.alarms, e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		// Chromium draws some of its own controls from data: URLs.
		if url := e.Request.URL; !strings.HasPrefix(url, b.url+"/") && !strings.HasPrefix(url, "data:") {
			b.alarms = append(b.alarms, "a request for "+url)
		}
	case *runtime.EventExceptionThrown:
		b.alarms = append(b.alarms, e.ExceptionDetails.Text)
	case *page.EventJavascriptDialogOpening:
		b.alarms = append(b.alarms, "a dialog: "+e.Message)
	}
}

func (b *tab) alarmed() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.alarms)
}

func (b *tab) load(status int, step chromedp.Action[chromedp.Void]) {
	b.Helper()
	response, err := chromedp.RunResponse(b.bounded(), step)
	require.NoError(b, err)
	require.EqualValues(b, status, response.Status, b.text("body"))
}

func (b *tab) open(path string) { b.Helper(); b.load(200, chromedp.Navigate(b.url+path)) }

// click clicks what loads a page.
func (b *tab) click(selector chromedp.CSS, status int) {
	b.Helper()
	b.load(status, chromedp.Click(selector))
}

func (b *tab) fill(selector chromedp.CSS, value string) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.ctx, chromedp.SetValue(selector, value)))
}

func result[T any](b *tab, action chromedp.Action[T]) T {
	b.Helper()
	v, err := chromedp.Run(b.bounded(), action)
	require.NoError(b, err)
	return v
}

func (b *tab) text(selector chromedp.CSS) string { return result(b, chromedp.TextContent(selector)) }

func (b *tab) value(selector chromedp.CSS) string { return result(b, chromedp.Value(selector)) }

// edit changes the editor's text and goes on to the review, where it gives a reason.
func (b *tab) edit(from, to string) {
	b.Helper()
	require.Contains(b, b.value("#text"), from)
	b.fill("#text", strings.Replace(b.value("#text"), from, to, 1))
	b.click("#review", 200)
	b.fill("[name=reason]", "a test")
}

// The steps share one browser, which is slow to start, and the sign-in that the first one makes.
func TestInChromium(t *testing.T) {
	s := onSQLite(t)
	b := newTab(t, s.url)
	step := func(name string, run func(t *testing.T)) {
		passed := t.Run(name, func(sub *testing.T) {
			b.T, s.T = sub, sub
			run(sub)
		})
		require.True(t, passed)
	}

	step("login", func(t *testing.T) {
		b.open("/servers")
		b.fill("[name=token]", "custody_ana_wrong")
		b.click("#sign-in", 401)
		assert.Contains(t, b.text("[role=alert]"), "unknown or revoked")
		b.fill("[name=token]", s.token("ana", auth.Admin))
		b.click("#sign-in", 200)
		assert.Contains(t, b.text("table"), "zone-1")
		assert.Empty(t, result(b, chromedp.Evaluate[string]("document.cookie")))
	})

	step("the overview updates itself", func(t *testing.T) {
		b.open("/")
		s.create("albert", player{})
		s.create("alma", player{})
		s.create("bob", player{})
		b.until(`document.getElementById("total")?.textContent === "3"`)
	})

	step("search", func(t *testing.T) {
		b.load(200, chromedp.SendKeys(chromedp.CSS(".find input"), "al\r"))
		assert.Equal(t, []string{"albert", "alma"}, result(b, chromedp.Evaluate[[]string](`[...document.querySelectorAll(".id")].map(a => a.innerText)`)))
		b.fill("[name=kind]", "player")
		b.fill("#q", "bo")
		b.click("#search", 200)
		b.click(".id", 200)
		assert.Equal(t, "bob", b.text("h1"))
	})

	step("edit of a live player", func(t *testing.T) {
		carol := s.play("carol", player{Gold: 9007199254740993})
		s.update(carol, func(p *player) { p.Items = []string{"unsaved sword"} })
		b.open(about("/record", "player", "carol"))
		assert.Contains(t, b.text("#holder"), "zone-1")
		b.click("#edit", 200)
		b.edit("9007199254740993", "9223372036854775807")
		assert.Contains(t, b.text("tr.delete"), "9007199254740993")
		assert.Contains(t, b.text("tr.insert"), "9223372036854775807")
		assert.Contains(t, b.text("#handoff"), "will be handed off")
		require.NoError(t, carol.Err(), "a review disturbs nobody")
		b.fill("[name=reason]", "ticket 7")
		b.click("#save", 200)
		assert.Contains(t, b.text("[role=status]"), "The edit is saved")
		<-carol.Done()
		assert.ErrorIs(t, carol.Err(), custody.ErrHandedOff)
		assert.Equal(t, player{Gold: 9223372036854775807, Items: []string{"unsaved sword"}}, s.saved("carol"))
		b.click(".entries .tag", 200)
		for _, words := range []string{"console:ana", "zone-1", "ticket 7", "9007199254740993"} {
			assert.Contains(t, b.text("main"), words)
		}
	})

	step("a stale edit is refused", func(t *testing.T) {
		dave := s.play("dave", player{Gold: 100, Items: []string{"sword"}})
		b.open(about("/record/edit", "player", "dave"))
		b.edit("100", "150")
		s.update(dave, func(p *player) { p.Gold, p.Items = 400, []string{"receipt"} })
		b.click("#save", 409)
		assert.Contains(t, b.text("[role=alert]"), `"gold" has changed`)
		assert.Contains(t, b.value("#typed"), "150")
		assert.EqualValues(t, 400, s.saved("dave").Gold)
		b.edit("400", "450")
		b.click("#save", 200)
		assert.Equal(t, player{Gold: 450, Items: []string{"receipt"}}, s.saved("dave"), "the sword that was sold does not come back")
	})

	step("hostile names", func(t *testing.T) {
		const name = "</textarea></pre><script>alert(1)</script><img src=/x onerror=alert(2)>\u202e\u2028\U000e0041"
		const shownName = `</textarea></pre><script>alert(1)</script><img src=/x onerror=alert(2)>\u202e\u2028\udb40\udc41`
		for id, shown := range map[string]string{
			`x"'></title><img src=/x onerror=alert(3)>`: `x"'></title><img src=/x onerror=alert(3)>`,
			"..": "..",
			" a/../b  %2F+?&#\\\r\n\t\u202egnp\u200b ": `\u0020a/../b  %2F+?&#\\u000d\u000a\u0009\u202egnp\u200b\u0020`,
		} {
			s.create(id, player{Name: name})
			s.send(id, name)
			inert := func(words string) {
				t.Helper()
				assert.Contains(t, result(b, chromedp.Text(chromedp.CSS("main"))), words)
				assert.Zero(t, result(b, chromedp.Evaluate[int](`document.querySelectorAll("main img, main script").length`)))
			}
			b.open(link("/records", "q", id))
			inert(shown)
			b.click(".id", 200)
			assert.Equal(t, shown, b.text("h1"))
			assert.Contains(t, b.text(".letter"), shownName)
			inert(shownName)
			b.click("#edit", 200)
			b.edit(`"</`, `"!</`)
			inert(shownName)
			b.fill("[name=reason]", name)
			b.click("#save", 200)
			assert.Equal(t, "!"+name, s.saved(id).Name)
			b.open("/audit")
			inert(shown)
			inert(shownName)
		}
	})

	historySteps(s, b, step)
	step("a ticket is settled", func(t *testing.T) { settleTicket(s.realm(), b) })
	letterSteps(s, b, step)
	step("an update does not swallow a click", func(*testing.T) { slowClick(s, b) })

	step("sign out", func(t *testing.T) {
		b.click("#sign-out", 200)
		b.open("/audit")
		assert.Equal(t, "Sign in", b.text("h1"))
	})

	step("an outage with pages open", func(t *testing.T) { outage(t, b) })

	step("only a planted script raises an alarm", func(t *testing.T) {
		require.Empty(t, b.alarmed())
		result(b, chromedp.Evaluate[chromedp.Void](`document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"}))`))
		require.Eventually(t, func() bool { return len(b.alarmed()) > 0 }, time.Minute, 10*time.Millisecond)
		assert.Contains(t, b.alarmed()[0], "Content Security Policy")
		assert.False(t, result(b, chromedp.Evaluate[bool](`"ran" in window`)))
	})
}
