package console

import (
	"net/http"
	"strings"

	"github.com/custody/custody/internal/admin"
)

var errNoReason = &problem{http.StatusBadRequest, "A reason is needed",
	"Nothing was changed. Give a reason for the audit log, such as a ticket number."}

// reason returns what was typed into the field that the template "reason" shows.
func (v *visit) reason() string { return strings.TrimSpace(v.PostForm.Get("reason")) }

// by returns who asks, with the reason so far, for a step that changes nothing.
func (v *visit) by() admin.By { return admin.By{Actor: "console:" + v.user.Name, Reason: v.reason()} }

// justified is by for a step that changes the store. It refuses a reason that is missing, invisible or too long.
func (v *visit) justified() (admin.By, error) {
	by := v.by()
	if !strings.ContainsFunc(by.Reason, func(r rune) bool { return r != ' ' && !unseen(r) }) {
		return by, errNoReason
	}
	return by, by.Check()
}
