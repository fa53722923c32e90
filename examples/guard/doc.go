// Package guard holds the tested code of docs/guard.md.
package guard
