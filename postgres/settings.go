package postgres

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A setting is a run-time parameter and its value, as SQL.
type setting struct{ name, value string }

var (
	// durable raises synchronous_commit to on, and keeps the one stronger value.
	durable = setting{"synchronous_commit",
		"CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END"}
	warnings = setting{"client_min_messages", "'warning'"}
	utf8     = setting{"client_encoding", "'UTF8'"}
)

// byIndex leaves the planner only index lookups in nested loops, so that a plan which was cached while the tables
// were empty is still right when they are large.
var byIndex = []setting{
	{"enable_seqscan", "'off'"},
	{"enable_bitmapscan", "'off'"},
	{"enable_hashjoin", "'off'"},
	{"enable_mergejoin", "'off'"},
	{"enable_memoize", "'off'"},
	{"jit", "'off'"},
	{"max_parallel_workers_per_gather", "'0'"},
	{"plan_cache_mode", "'force_generic_plan'"},
}

func lockTimeout(d time.Duration) setting { return setting{"lock_timeout", milliseconds(d)} }

// milliseconds returns d as the value of a timeout, rounded up because 0 turns one off.
func milliseconds(d time.Duration) string {
	const longest = (1<<31 - 1) * time.Millisecond
	return fmt.Sprintf("'%d'", (min(d, longest) + time.Millisecond - 1).Milliseconds())
}

// set returns one statement that applies settings to the transaction, or else to the session.
func set(local bool, settings ...setting) string {
	calls := make([]string, len(settings))
	for i, s := range settings {
		calls[i] = fmt.Sprintf("set_config('%s', %s, %t)", s.name, s.value, local)
	}
	return "SELECT " + strings.Join(calls, ", ")
}

// local returns a statement that applies a constant setting to the transaction.
func (s setting) local() statement { return statement{sql: set(true, s)} }

// everywhere is local in the only form that Citus repeats on its workers. It needs an explicit transaction.
func (s setting) everywhere() statement {
	return statement{sql: "SET LOCAL " + s.name + " = " + s.value}
}

var forWorkers = []statement{
	// Citus cannot route most statements without their arguments. One connection to each worker sees its own locks.
	{sql: set(true, setting{"plan_cache_mode", "'force_custom_plan'"},
		setting{"citus.multi_shard_modify_mode", "'sequential'"}, setting{"citus.propagate_set_commands", "'local'"})},
	setting{"enable_seqscan", "'off'"}.everywhere(),
	setting{"jit", "'off'"}.everywhere(),
}

// onWorkers returns the statements that make Citus repeat a transaction's settings on its workers.
func onWorkers(conn connection) []statement {
	level := conn.level
	if conn.notDurable() {
		level = "on"
	}
	return append(slices.Clip(forWorkers), setting{"synchronous_commit", level}.everywhere())
}
