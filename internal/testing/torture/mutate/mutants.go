package main

// A patch replaces every occurrence of old in a file, of which there must be count.
type patch struct {
	file, old, new string
	count          int
}

// A mutant is Custody without one of its safeguards.
type mutant struct {
	name    string
	judge   judge
	patches []patch
}

// The patches of SQL keep each parameter, and make the condition on it true.
var mutants = []mutant{
	{"token check in SQLite", model("sqlite"), []patch{
		{"sqlite/apply.go", "AND token = ?`", "AND ? IS NOT NULL`", 2},
		{"sqlite/apply.go", " || h.Token != op.Token", "", 1},
	}},
	{"token check in PostgreSQL", model("postgres"), []patch{
		{"postgres/applysql.go", " AND h.token = w.old_token", "", 1},
	}},
	{"token check in Assert", harness("sqlite"), []patch{
		{"internal/lease/lease.go", "case h.Token != l.Token:", "case false:", 1},
	}},
	{"version check in SQLite", model("sqlite"), []patch{
		{"sqlite/apply.go", "AND version = ? AND", "AND ? IS NOT NULL AND", 2},
		{"sqlite/apply.go", " || h.Version != op.Version", "", 1},
	}},
	{"version check in PostgreSQL", model("postgres"), []patch{
		{"postgres/applysql.go", " AND h.version = w.old_version", "", 1},
	}},
	{"version check in Put", harness("sqlite"), []patch{
		{"internal/txn/record.go", "case r.Version != version:", "case false:", 1},
	}},
	{"receipt resolution, guessing that it failed", harness("postgres"), []patch{
		{"internal/batch/lane.go", "committed, refused, err = w.db.Resolve(ctx, b.Lane, b.Seq)", "committed = false", 1},
	}},
	{"receipt resolution, guessing that it committed", harness("postgres"), []patch{
		{"internal/batch/lane.go", "committed, refused, err = w.db.Resolve(ctx, b.Lane, b.Seq)", "committed = true", 1},
	}},
	{"read validation in a Tx that writes", harness("postgres"), []patch{
		{"internal/txn/commit.go", "steps = append(steps, r.step())", "if step := r.step(); step.Writes() { steps = append(steps, step) }", 1},
	}},
	{"read validation in a Tx that only reads", harness("sqlite"), []patch{
		{"internal/txn/commit.go", "return t.confirmReads(ctx, true)", "return nil", 1},
	}},
	{"end of a listing, taking a short page for the last", harness("postgres"), []patch{
		{"postgres/load.go", "if len(page.Records) > 0 || !page.More {", "if page.More = page.More && len(page.Records) == len(queries); true {", 1},
	}},
	{"wait for the standby before an answer without a commit", harness("standby"), []patch{
		{"internal/write/standby.go", "return c.traits.Replicated != nil && c.traits.Replicated()", "return false", 1},
	}},
	{"copy of the parts that a logged commit overwrites", harness("sqlite"), []patch{
		{"internal/write/history.go", "k.Parts = s.copyAside()", "s.copyAside()", 1},
	}},
	{"freeze before release", harness("sqlite"), []patch{
		{"internal/session/hold.go", "if h.phase >= releasing {", "if false {", 1},
	}},
}
