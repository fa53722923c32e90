package console

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody"
	"github.com/custody/custody/internal/admin"
)

func letterSteps(s *site, b *tab, step func(string, func(*testing.T))) {
	step("Back and reload send no second letter", func(t *testing.T) {
		box := s.presents()
		jo := s.play("jo", player{})
		b.open(about("/record", "player", "jo"))
		b.click("#send", 200)
		write := func() {
			b.fill("[name=mailbox]", "presents")
			b.fill("#text", `{"gold": 5}`)
			b.fill("[name=reason]", "ticket 9")
			b.click("#post", 200)
		}
		write()
		assert.Contains(t, b.text("[role=status]"), "The letter is sent")
		b.reload(200)
		assert.Equal(t, []present{{Gold: 5}}, s.unwrap(box, "jo"))
		b.back()
		assert.Contains(t, b.text("#earlier"), "ticket 9")
		write()
		assert.Contains(t, b.text("[role=status]"), "had been done already")
		assert.Empty(t, s.unwrap(box, "jo"))
		require.NoError(t, jo.Err())
	})

	step("long names and reasons fit a phone", func(t *testing.T) {
		name, id := strings.Repeat("W", 64), strings.Repeat("W", 256)
		game, err := custody.Open(t.Context(), s.db, custody.Options{Server: name, Logger: quiet})
		require.NoError(t, err)
		defer game.Close()
		kind, err := custody.NewKind(game, name, custody.KindOptions[player]{})
		require.NoError(t, err)
		_, err = kind.ClaimOrCreate(t.Context(), id, player{})
		require.NoError(t, err)
		for _, to := range []string{id, ""} {
			_, err = s.admin.Send(t.Context(), admin.Sending{
				Kind: name, ID: to, All: to == "", Mailbox: name, Value: []byte("1"), Force: true, By: admin.By{Actor: id, Reason: strings.Repeat("W", 1000)},
			})
			require.NoError(t, err)
		}
		result(b, chromedp.EmulateViewport(360, 700))
		defer func() { result(b, chromedp.EmulateReset()) }()
		const broken = `[...document.querySelectorAll("html, .card")].filter(e => e.scrollWidth > e.clientWidth)
			.concat([...document.querySelectorAll("tr")].filter(e => e.offsetHeight > 200)).map(e => e.innerText.slice(0, 40))`
		for _, path := range []string{"/audit", "/servers", "/mailings", "/records", about("/record", name, id)} {
			b.open(path)
			assert.Empty(t, result(b, chromedp.Evaluate[[]string](broken)), path)
		}
	})
}
