package console

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/record"
	"github.com/custody/custody/internal/txn"
)

var loginTime = record.MaxAge(record.LoginKind)

const (
	cookieName = "custody_console"
)

var errSignedOut = errors.New("not signed in")

// logins keeps sign-ins in the store, where every instance sees them. Each holds its token, sealed under a secret that
// only the cookie has. So neither a cookie nor the database gives the token away, and each request can check it afresh.
type logins struct {
	core   *core.Core
	runner *txn.Runner
	tokens *auth.Tokens
}

// derive returns where a secret's sign-in is kept, and what seals it.
func derive(secret string) (record.Key, cipher.AEAD) {
	sum := sha512.Sum512([]byte(secret))
	block, _ := aes.NewCipher(sum[:32]) // neither call fails with a key of this size
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return record.NewKey(record.LoginKind, hex.EncodeToString(sum[32:])), seal
}

// start returns the secret of a new sign-in, or auth.ErrBadToken.
func (l logins) start(ctx context.Context, token string) (string, error) {
	if _, err := l.tokens.Check(ctx, token); err != nil {
		return "", err
	}
	if _, err := l.core.Prune(ctx, record.LoginKind, loginTime); err != nil {
		return "", err
	}
	secret := rand.Text()
	key, seal := derive(secret)
	sealed, err := json.Marshal(seal.Seal(nil, nil, []byte(token), nil))
	if err != nil {
		return "", err
	}
	return secret, l.runner.Do(ctx, "sign-in", func(tx *txn.Tx) error {
		r, err := tx.Record(ctx, key, txn.Create)
		if err == nil {
			r.Write(0, []record.Part{{Name: record.ValuePart, Data: sealed}})
		}
		return err
	})
}

// check returns who signed in with secret, or errSignedOut.
func (l logins) check(ctx context.Context, secret string) (auth.Identity, error) {
	if secret == "" {
		return auth.Identity{}, errSignedOut
	}
	key, seal := derive(secret)
	r, err := l.core.Load(ctx, engine.Query{Key: key, Parts: true})
	if err != nil {
		return auth.Identity{}, err
	}
	if !r.Exists() || time.Since(time.UnixMicro(r.Changed)) > loginTime {
		return auth.Identity{}, errSignedOut
	}
	var sealed []byte
	if json.Unmarshal(record.PartData(r.Parts, record.ValuePart), &sealed) != nil {
		return auth.Identity{}, errSignedOut
	}
	token, err := seal.Open(nil, nil, sealed, nil)
	if err != nil {
		return auth.Identity{}, errSignedOut
	}
	user, err := l.tokens.Check(ctx, string(token))
	if errors.Is(err, auth.ErrBadToken) {
		err = errSignedOut
	}
	return user, err
}

func (l logins) end(ctx context.Context, secret string) error {
	key, _ := derive(secret)
	return l.runner.Do(ctx, "sign-in", func(tx *txn.Tx) error {
		r, err := tx.Record(ctx, key, txn.Write)
		if err == nil && r.Exists() {
			r.Purge()
		}
		return err
	})
}

func (v *visit) secret() string {
	cookie, err := v.Cookie(cookieName)
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (v *visit) setSecret(secret string, lasts time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: cookieName, Value: secret, Path: "/", MaxAge: int(lasts.Seconds()), HttpOnly: true,
		SameSite: http.SameSiteLaxMode, // so that a link in a ticket works; no GET changes anything
		Secure:   v.overTLS(),
	})
}

// overTLS reports whether the browser uses HTTPS, which a proxy may have ended. A false claim harms only its sender.
func (v *visit) overTLS() bool {
	return v.TLS != nil || strings.HasPrefix(v.Header.Get("Origin"), "https://") || strings.HasPrefix(v.Header.Get("X-Forwarded-Proto"), "https")
}

func signInFirst(v *visit) error {
	if v.Method == http.MethodPost { // a redirect would throw the form away
		return &problem{http.StatusUnauthorized, "You are signed out",
			"This request changed nothing. Sign in again in another tab, then reload this page to send the form once more."}
	}
	return v.redirect(link("/login", "next", v.URL.RequestURI()))
}

func (c *console) loginPage(v *visit) error {
	return v.show("login", "Sign in", v.query.Get("next"))
}

// ownPage matches only addresses that no browser reads as another site's.
var ownPage = regexp.MustCompile(`^/[a-z][a-z/]*(\?[!-~]*)?$`)

func (c *console) login(v *visit) error {
	next := v.query.Get("next")
	secret, err := c.logins.start(v.Context(), auth.Pasted(v.PostForm.Get("token")))
	if errors.Is(err, auth.ErrBadToken) {
		return v.refuse(&problem{http.StatusUnauthorized, "Not signed in", sentence(err.Error())}, "login", "Sign in", next)
	} else if err != nil {
		return err
	}
	v.setSecret(secret, loginTime)
	if !ownPage.MatchString(next) {
		next = "/"
	}
	return v.redirect(next)
}

// logout keeps the cookie until the sign-in has ended, since nothing else could end it later.
func (c *console) logout(v *visit) error {
	if secret := v.secret(); secret != "" {
		if err := c.logins.end(v.Context(), secret); err != nil {
			c.core.Logger.Warn("custody: a console sign-out failed", slog.Any("error", err))
			return v.refuse(&problem{http.StatusServiceUnavailable, "Not signed out",
				"The database did not confirm it, so assume that you are still signed in."}, "logout", "Sign out", nil)
		}
	}
	v.setSecret("", -time.Second)
	return v.redirect("/login")
}
