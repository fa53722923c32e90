package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"net/http"
	"net/url"
)

// proofName is the name in a query that vouches for its "done".
const proofName = "proof"

// proof ties an address to this sign-in, so that only the console's own redirect can announce an outcome.
func (v *visit) proof(path string, query url.Values) string {
	query = maps.Clone(query)
	query.Del(proofName)
	mac := hmac.New(sha256.New, []byte(v.secret()))
	mac.Write([]byte(path + "?" + query.Encode()))
	return hex.EncodeToString(mac.Sum(nil)[:12])
}

// outcome returns what the page is to announce, or "".
func (v *visit) outcome() string {
	if v.user.Name == "" || !hmac.Equal([]byte(v.query.Get(proofName)), []byte(v.proof(v.URL.Path, v.query))) {
		return ""
	}
	return outcomes[v.query.Get("done")]
}

// redirect leads to a page of the console, and vouches for any outcome that its address names.
func (v *visit) redirect(to string) error {
	if u, err := url.Parse(to); err == nil && v.user.Name != "" && u.Query().Has("done") {
		query := u.Query()
		query.Set(proofName, v.proof(u.Path, query))
		u.RawQuery = query.Encode()
		to = u.String()
	}
	http.Redirect(v.w, v.Request, to, http.StatusSeeOther)
	return nil
}
