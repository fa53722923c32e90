package console

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/custody/custody/internal/auth"
)

func TestChangesNeedAReason(t *testing.T) {
	s := onSQLite(t)
	alice, u := s.play("alice", player{Gold: 5}), s.as(auth.Admin)
	for path, form := range s.changes() {
		for _, blank := range []string{"", " \t", "\u3000\u200b"} {
			r := u.post(path, append(form, "reason", blank)...).is(400, "A reason is needed")
			assert.Regexp(t, `<input name="reason"[^>]* required`, r.body, path)
		}
	}
	assert.NoError(t, alice.Err())
	assert.Empty(t, s.actions("alice"))
}
