package rollback

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
)

// ErrChanged is the fault.Conflict of a rollback whose plan is not the one in Request.Seen.
var ErrChanged error = fault.New(fault.Conflict, "the plan has changed since it was shown")

// Digest stands for a plan. It leaves out who is online and the members' own play, which the rollback's handoffs change.
type Digest struct {
	// Reach covers the members, their points, and the commits that are undone. Leaving it out of Request.Seen lets the plan grow.
	Reach string `json:"reach,omitzero"`
	Terms string `json:"terms"` // covers the request, what cannot be undone, and the earlier rollbacks that are undone
}

// Digest returns the plan's digest.
func (p *Plan) Digest() Digest {
	reach, terms, r := sha256.New(), sha256.New(), p.Request
	fmt.Fprintln(reach, p.CommitCount) // the commits since a point are only ever added to
	for _, members := range [][]Member{p.Records, p.Letters, p.Once} {
		for _, m := range members {
			fmt.Fprintf(reach, "%q %s %d %d\n", m.Key, m.Effect, m.Version, m.To.UnixMicro())
		}
	}
	fmt.Fprintf(terms, "%q %q %t %d %q %t %q %d", r.Kind, r.ID, r.All, r.To.UnixMicro(), r.Keep, r.Alone, p.Obstacles, len(p.Reinstates))
	return Digest{fmt.Sprintf("%x", reach.Sum(nil)[:16]), fmt.Sprintf("%x", terms.Sum(nil)[:16])}
}

func (p *Plan) differs() bool {
	seen := p.Request.Seen
	if seen == (Digest{}) {
		return false
	}
	now := p.Digest()
	return seen.Terms != now.Terms || seen.Reach != "" && seen.Reach != now.Reach
}

// Values returns a record of a plan as it was last saved, and as the rollback would leave it. Each is an object, which is
// empty where there is no value.
func (b *Rollbacks) Values(ctx context.Context, p *Plan, m Member) (now, then jsontext.Value, err error) {
	at := m.To
	if at.IsZero() {
		at = p.Request.To
	}
	to, err := b.core.History.PointAt(ctx, m.Key, at.UnixMicro())
	if err != nil {
		return nil, nil, err
	}
	c, err := b.change(ctx, to, p.Request.Keep)
	return admin.Join(c.now.Parts), admin.Join(c.parts), err
}
