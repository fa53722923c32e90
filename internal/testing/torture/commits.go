package torture

import "slices"

// writers has, for each operation in progress whose last attempt wrote something, that attempt's stamp.
type writers map[int64]int64

// committed follows a history, and reports whether e acknowledges a commit. A release does not count, since it may have
// had nothing to write, and a save counts only if it is known to have had something.
func (w writers) committed(e *entry) bool {
	stamp, wrote := w[e.Op]
	delete(w, e.Op)
	if e.Outcome == "" && slices.ContainsFunc(e.Touches, func(t touch) bool { return t.After != 0 }) {
		w[e.Op] = e.Stamp
	}
	switch {
	case e.Outcome != acknowledged, e.Name == opUpdate && !e.Remote:
		return false
	case e.Name == opClaim, e.Name == opTryClaim, e.Wrote:
		return true
	}
	return wrote && (e.Key == "" || e.Stamp == stamp) // a repeated Once returns another attempt's stamp
}
