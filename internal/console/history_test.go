package console

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/auth"
)

// until waits for a condition, also while pages come and go.
func (b *tab) until(condition string) {
	b.Helper()
	require.Eventually(b, func() bool {
		ok, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && (`+condition+`)`))
		return ok
	}, time.Minute, 25*time.Millisecond, condition)
}

// back presses Back. Where the browser asks before it sends a form again, it agrees.
func (b *tab) back() {
	b.Helper()
	history := result(b, chromedp.NavigationEntries())
	result(b, chromedp.Evaluate[chromedp.Void](`window.left = true; addEventListener("pagehide", () => window.left = false); history.back()`))
	b.until(`!window.left`)
	require.Equal(b, history.CurrentIndex-1, result(b, chromedp.NavigationEntries()).CurrentIndex)
	if result(b, chromedp.Evaluate[bool](`location.protocol === "chrome-error:"`)) {
		result(b, chromedp.Reload())
	}
}

func (b *tab) reload(status int) { b.Helper(); b.load(status, chromedp.Reload()) }

// typeIn types at the end of a field. A browser restores only what a person has typed.
func (b *tab) typeIn(selector chromedp.CSS, keys string) {
	b.Helper()
	result(b, chromedp.SendKeys(selector, keys))
}

func (b *tab) ticked() bool {
	return result(b, chromedp.Evaluate[bool](`document.querySelector("[type=checkbox]").checked`))
}

// historySteps goes back, reloads and sends again at each step of each action.
func historySteps(s *site, b *tab, step func(string, func(*testing.T))) {
	step("Back keeps a draft with what it was based on", func(t *testing.T) {
		erin := s.play("erin", player{Name: "Erin", Gold: 100})
		b.open(about("/record/edit", "player", "erin"))
		b.typeIn("#text", " ")
		b.edit("Erin", "Erin II")
		s.update(erin, func(p *player) { p.Gold = 900 })
		require.NoError(t, erin.Save(t.Context()))
		b.reload(200)
		b.back()
		assert.Contains(t, b.value("#text"), "Erin II")
		b.click("#review", 200)
		b.click("#back", 200)
		b.reload(200)
		b.click("#review", 200)
		b.fill("[name=reason]", "a test")
		b.click("#save", 200)
		assert.Equal(t, player{Name: "Erin II", Gold: 900}, s.saved("erin"))

		b.reload(200)
		b.back()
		assert.Contains(t, b.text("[role=status]"), "had been done already")
		assert.Equal(t, []string{"edit"}, s.actions("erin"))
	})

	step("Back to a refused edit keeps later progress", func(t *testing.T) {
		fay := s.play("fay", player{Name: "Fay", Gold: 100})
		b.open(about("/record/edit", "player", "fay"))
		b.edit("100", "150")
		s.update(fay, func(p *player) { p.Gold = 400 })
		b.click("#save", 409)
		b.typeIn("#text", " ")
		b.edit("Fay", "Fay II")
		fay = s.claim("fay")
		s.update(fay, func(p *player) { p.Gold = 900 })
		require.NoError(t, fay.Save(t.Context()))
		b.back()
		b.edit("Fay", "Lady Fay")
		b.click("#save", 200)
		assert.EqualValues(t, 900, s.saved("fay").Gold)
	})

	step("Back and reload carry no consent over to a release", func(t *testing.T) {
		gus := s.play("gus", player{})
		b.open(about("/record/release", "player", "gus"))
		require.NoError(t, gus.Release(t.Context()))
		gus = s.claim("gus")
		b.fill("[name=reason]", "a test")
		b.click("#ask", 200)
		b.reload(200)
		require.NoError(t, gus.Err())

		b.click("#release", 200)
		result(b, chromedp.Click(chromedp.CSS("[type=checkbox]")))
		b.fill("[action*=fence] [name=reason]", "a test")
		b.click("#force", 200)
		<-gus.Done()
		gus = s.claim("gus")
		b.reload(200)
		b.back()
		assert.False(t, b.ticked())
		require.NoError(t, gus.Err())
		assert.Equal(t, []string{"fence"}, s.actions("gus"))
	})

	step("Back and reload carry no consent over to a deletion", func(t *testing.T) {
		s.create("hal", player{})
		s.send("hal", "a rose")
		b.open(about("/record/delete", "player", "hal"))
		result(b, chromedp.Click(chromedp.CSS("[type=checkbox]")))
		b.fill("[name=reason]", "a test")
		b.click("#confirm", 200)
		b.reload(200)
		hal := s.play("hal", player{})
		s.send("hal", "a tulip")
		b.back()
		assert.False(t, b.ticked())
		require.NoError(t, hal.Err())
		assert.Equal(t, []string{"delete"}, s.actions("hal"))
	})

	step("open pages notice that the holder has died", func(t *testing.T) {
		freeze := s.doomed("ida")
		b.open(about("/record", "player", "ida"))
		freeze()
		b.until(`/late|expired/.test(document.getElementById("holder").textContent)`)
		b.click("#edit", 200)
		b.edit("100", "150")
		assert.Contains(t, b.text("#handoff"), "stopped answering")
		b.click("#save", 200)
		assert.Contains(t, b.text("main"), "had not saved is lost")
	})
}

// outage cuts the database off under open pages of a site of its own.
func outage(t *testing.T, b *tab) {
	s, proxy, _ := behindProxy(t)
	b.mu.Lock()
	b.url = s.url
	b.mu.Unlock()
	u := s.as(auth.Admin)
	s.play("alice", player{Gold: 100})
	b.open("/login")
	b.fill("[name=token]", s.token("ana", auth.Admin))
	b.click("#sign-in", 200)

	const fresh = `/\blive\b|s ago|in play/.test([...document.querySelectorAll("[data-live], #pulse")].map(e => e.innerText).join(" "))`
	for _, path := range []string{"/", "/servers", about("/record", "player", "alice"), about("/record/edit", "player", "alice")} {
		b.open(path)
		b.until(fresh)
		proxy.Cut()
		b.until(`document.getElementById("pulse").textContent.includes("not updating") && !` + fresh)
		proxy.Restore()
		u.awaitDatabase()
	}
	b.until(fresh)
	b.edit("100", "150")
	proxy.Cut()
	b.click("#save", 503)
	proxy.Restore()
	u.awaitDatabase()
	b.reload(200)
	assert.EqualValues(t, 150, s.saved("alice").Gold)

	proxy.Cut()
	b.click("#sign-out", 503)
	proxy.Restore()
	u.awaitDatabase()
	b.click("#sign-out", 200)
	b.back()
	assert.NotContains(t, b.text("body"), "alice")
}
