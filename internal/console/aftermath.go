package console

import (
	"net/http"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// undisturbed words a refusal that came before any holder was asked.
func undisturbed(holder *admin.Server) string {
	if holder == nil || holder.State == admin.RollingBack {
		return "Nobody was disconnected. "
	}
	return "The player was not disconnected. "
}

// aftermath says what a change that failed with err has meant for the player of before, and what to do.
func (c *console) aftermath(v *visit, before admin.Record, err error) string {
	if before.Holder == nil || before.Holder.State == admin.RollingBack {
		return undisturbed(nil) + remedy(err)
	}
	now, unread := admin.Record{}, err
	if describe(err).Status < http.StatusInternalServerError { // an outage is not waited out twice
		now, unread = c.get(v)
	}
	switch {
	case unread != nil && fault.CodeOf(unread) != fault.NotFound:
		return "The player may have been disconnected. The record's page will show whether it is still held. " + remedy(err)
	case now.Claim != before.Claim:
		return "The player was disconnected, and can log in again. " + remedy(err)
	case fault.CodeOf(err) == fault.Held:
		return "The player has not been disconnected, but her server was asked to let go and may yet do so. " + remedy(err)
	}
	return undisturbed(now.Holder) + remedy(err)
}

// remedy says what to do about a refused change.
func remedy(err error) string {
	switch code := fault.CodeOf(err); {
	case record.IsRollingBack(err):
		return "Try again when the rollback has ended."
	case code == fault.Held:
		return "Try again. If that server is stuck, release the record by force first."
	case code == fault.Conflict:
		return "Look at what is stored now, and make your change again if it is still needed. To give something to a player who is online, send a letter."
	}
	return ""
}
