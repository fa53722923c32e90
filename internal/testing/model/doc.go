// Package model has only tests. They run random calls against Custody and against a small model of it in memory,
// and shrink any difference to a short sequence. docs/torture.md says how to run them for longer.
package model
