package admin

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// request is a digest of what an operator asked for. It ends the ID of the audit entry, which is committed with the
// change, so a request that is sent again finds out whether it has been committed.
type request string

func newRequest(fields ...string) request {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", fields))
	return request(fmt.Sprintf("%x", sum[:8]))
}

// request leaves out the reason and the force, since an operator who tries again may well change those.
func (e Edit) request() request {
	fields := []string{string(Edited), e.Actor, string(e.Read), strconv.FormatBool(e.Whole)}
	parts := slices.Clone(e.Parts)
	sortParts(parts)
	for _, p := range parts {
		fields = append(fields, p.Name, string(canonical(p.Data)))
	}
	return newRequest(fields...)
}

func (d Deletion) request() request { return newRequest(string(Deleted), d.Actor, string(d.Read)) }

// endClaimRequest is the request of a fence or a takeover. A claim ends only once, so it does not matter who asks.
func endClaimRequest(claim string) request { return newRequest("seizure", claim) }

// committedEntry returns the entry of a request about a record, marked as Repeated, or nil. The answer is good for every
// version of the record that was loaded before the call.
func (a *Admin) committedEntry(ctx context.Context, key record.Key, req request) (*Entry, error) {
	prefix := key.AuditIndex()
	for index, err := range a.core.Scan(ctx, engine.Range{Prefix: prefix}) {
		if err != nil {
			return nil, err
		}
		if id := strings.TrimPrefix(string(index.Key), string(prefix)); strings.HasSuffix(id, string(req)) {
			// "Done already" must not rest on a commit that a failover can undo.
			if err := a.core.Retry.Do(ctx, func() error { return a.core.Confirm(ctx, index) }); err != nil {
				return nil, err
			}
			e, err := a.AuditEntry(ctx, id)
			if err != nil {
				return nil, err
			}
			e.Repeated = true
			return &e, nil
		}
	}
	return nil, nil
}

// mentionEdit adds the newest edit since a reading to a conflict, since the operator may be about to repeat it by hand.
func (a *Admin) mentionEdit(ctx context.Context, key record.Key, read parsedStamp, err error) error {
	conflict, ok := errors.AsType[*fault.Error](err)
	if !ok || conflict.Code != fault.Conflict {
		return err
	}
	kind, id := key.Split()
	for e, failed := range a.Audit(ctx, AuditFilter{Kind: kind, ID: id}) {
		if failed != nil || e.Version <= read.version {
			break
		}
		if e.Action == Edited {
			return fault.New(fault.Conflict, "%s. %s edited it at %s, so check in the audit log that your change is still needed",
				conflict.Detail, e.Actor, e.Time.Format(time.RFC3339))
		}
	}
	return err
}
