package txn

import "context"

// AfterCommit has fn run once the transaction has committed and let go of everything, before its caller returns.
// Of the functions with one key, only the last runs.
func (t *Tx) AfterCommit(key any, fn func(context.Context)) {
	if t.afterCommit == nil {
		t.afterCommit = map[any]func(context.Context){}
	}
	t.afterCommit[key] = fn
}
