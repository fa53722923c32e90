// Package testhook carries the test kit's hooks to a store, in the context that opens it.
package testhook

import "context"

// Hooks make a store stricter than a game's, and report what only a test needs to know. The zero value does nothing.
type Hooks struct {
	// Rehearse runs each Tx function a second time before it commits.
	Rehearse bool
	// Misused, if set, is told when a View changed its value, since a game may ignore the error.
	Misused func(error)
	// Resolved, if set, is told each time a commit whose reply was lost has been settled.
	Resolved func()
}

type key struct{}

// With returns a context that gives hooks to each store that is opened under it.
func With(ctx context.Context, h Hooks) context.Context { return context.WithValue(ctx, key{}, h) }

// From returns the hooks in ctx.
func From(ctx context.Context) Hooks {
	h, _ := ctx.Value(key{}).(Hooks)
	return h
}
