package main

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

func statusCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show the servers, their leases and what the store holds",
		Example: "  custody status\n  custody status --json | jq '.servers[] | select(.state != \"live\")'",
		Args:    asInUse,
		RunE: a.operate(toRead, func(o *operation) error {
			s, err := o.Status(o.ctx)
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(o.out, s)
			}
			t := newTable(o.out)
			if len(s.Servers) == 0 {
				t.row("No server is connected.")
			} else {
				t.row("SERVER", "STATE", "LAST HEARTBEAT", "LEASE", "HELD", "ID")
			}
			for _, server := range s.Servers {
				if !server.HasLease() {
					t.row(cmp.Or(server.Name, "-"), server.State, "-", "-", server.Held, server.ID)
				} else {
					t.row(server.Name, server.State, span(server.AgeMS)+" ago", span(server.LeaseMS), server.Held, server.ID)
				}
			}
			t.row()
			t.row("KIND", "RECORDS", "HELD", "DELETED")
			for _, k := range s.Kinds {
				t.row(k.Kind, k.Records, k.Held, k.Tombstones)
			}
			t.row()
			t.row(fmt.Sprintf("Letters: %d. Once-keys: %d. Audit entries: %d. Engine: %s.", s.Letters, s.OnceKeys, s.AuditEntries, s.Engine))
			t.row(describeHistory(s.History))
			return t.Flush()
		}),
	}
}

func span(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	if d > time.Second {
		d = d.Round(100 * time.Millisecond)
	}
	return d.String()
}

func clock(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.RFC3339)
}

func describeHolder(s *admin.Server) string {
	switch {
	case s == nil:
		return "-"
	case s.State == admin.Gone:
		return "a server that is gone"
	case s.State == admin.RollingBack:
		return "a rollback"
	}
	return fmt.Sprintf("%s (%s, last heartbeat %s ago)", s.Name, s.State, span(s.AgeMS))
}

func getCommand(a *app) *cobra.Command {
	var at timeFlag
	cmd := a.onRecord(&cobra.Command{
		Use:   "get KIND ID",
		Short: "Show a record and who holds it",
		Long: `Show a record as it was last saved, and who holds it. Its holder may have newer changes in memory.
The "read" stamp says what you saw: edit and delete take it.`,
		Example: "  custody get player alice\n  custody get player alice --json | jq .value.gold\n  custody get player alice --at 2h",
		RunE: a.operate(toRead, func(o *operation) error {
			if !at.IsZero() {
				return o.printPast(at.Time)
			}
			r, err := o.Get(o.ctx, o.args[0], o.args[1])
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(o.out, r)
			}
			return printRecord(o.out, r)
		}),
	})
	cmd.Flags().Var(&at, "at", "show its newest restore point not after this"+timeUsage)
	return cmd
}

func printRecord(w io.Writer, r admin.Record) error {
	holder, mail := "nobody", "none"
	if r.Holder != nil {
		holder = describeHolder(r.Holder)
	}
	if r.HasMail {
		mail = "letters wait; see custody mail"
	}
	t := newTable(w)
	t.row("record", fmt.Sprintf("%s %q", r.Kind, r.ID))
	t.row("version", fmt.Sprintf("%d, at schema %d", r.Version, r.Schema))
	t.row("changed", clock(r.Changed))
	t.row("held by", holder)
	t.row("mail", mail)
	t.row("read", r.Read)
	if err := t.Flush(); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "\n%s\n", safeLines(admin.Indent(r.Value)))
	return err
}

// printEach prints up to limit values, or all if it is 0: as JSON Lines, or as rows under a heading.
func printEach[T any](o *operation, values iter.Seq2[T, error], limit uint, heading []any, row func(table, T)) (n uint, err error) {
	const alignedRows = 1000 // a table keeps rows in memory until it is flushed
	t := newTable(o.out)
	defer func() { err = cmp.Or(err, t.Flush()) }()
	for v, err := range values {
		switch {
		case err != nil:
		case n == limit && limit > 0:
			return n, cmp.Or(t.Flush(), say(o.note, "There are more than %d; --limit 0 shows all.", limit))
		case o.json:
			err = printJSON(o.out, v)
		default:
			if n == 0 && heading != nil {
				t.row(heading...)
			}
			if row(t, v); (n+1)%alignedRows == 0 {
				err = t.Flush()
			}
		}
		if n++; err != nil {
			return n, err
		}
	}
	if n == 0 && !o.json {
		err = say(o.note, "There are none.")
	}
	return n, err
}

func listCommand(a *app) *cobra.Command {
	var (
		filter admin.Filter
		server string
		limit  uint
	)
	cmd := &cobra.Command{
		Use:               "list [KIND]",
		Short:             "List records, or those that one server holds",
		Example:           "  custody list player --prefix ali\n  custody list --held-by eu-1\n  custody list player --json | jq -r .id",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.complete,
		RunE: a.operate(toRead, func(o *operation) (err error) {
			if len(o.args) == 1 {
				filter.Kind = o.args[0]
			}
			if server != "" {
				if filter.Holder, err = o.findServer(server); err != nil {
					return err
				}
			}
			heading := []any{"KIND", "ID", "VERSION", "CHANGED", "HELD BY"}
			_, err = printEach(o, o.List(o.ctx, filter), limit, heading, func(t table, r admin.Summary) {
				t.row(r.Kind, r.ID, r.Version, clock(r.Changed), describeHolder(r.Holder))
			})
			return err
		}),
	}
	cmd.Flags().StringVar(&filter.Prefix, "prefix", "", "only IDs that start with this")
	cmd.Flags().StringVar(&filter.After, "after", "", "only what sorts after this ID, or after this kind/ID if no kind is given")
	cmd.Flags().StringVar(&server, "held-by", "", "only what the server with this name or ID holds")
	cmd.Flags().UintVar(&limit, "limit", 0, "the most to show; 0 shows all")
	return cmd
}

func (o *operation) findServer(name string) (int64, error) {
	if name == record.RollbackName {
		return record.RollbackHolder, nil
	}
	servers, err := o.Servers(o.ctx)
	if err != nil {
		return 0, err
	}
	var ids []int64
	for _, s := range servers {
		if s.Name == name {
			ids = append(ids, s.ID)
		}
	}
	switch id, err := strconv.ParseInt(name, 10, 64); {
	case len(ids) == 1:
		return ids[0], nil
	case len(ids) > 1:
		return 0, fault.New(fault.Invalid, "several servers are named %q; give one of their IDs, %v", name, ids)
	case err == nil && id != 0:
		return id, nil
	}
	return 0, fault.New(fault.NotFound, "no server is named %q; see custody status", name)
}

func auditCommand(a *app) *cobra.Command {
	var (
		filter admin.AuditFilter
		limit  uint
	)
	cmd := a.onRecord(&cobra.Command{
		Use:     "audit [KIND ID]",
		Short:   "Show operators' changes and letters, newest first",
		Example: "  custody audit\n  custody audit player alice --json | jq .old",
		RunE: a.operate(toRead, func(o *operation) error {
			if len(o.args) == 2 {
				filter.Kind, filter.ID = o.args[0], o.args[1]
			}
			_, err := printEach(o, o.Audit(o.ctx, filter), limit, nil, printEntry)
			return err
		}),
	})
	cmd.Args = orNone(cmd.Args)
	cmd.Flags().UintVar(&limit, "limit", 0, "the most to show; 0 shows all")
	cmd.Flags().StringVar(&filter.After, "after", "", "only entries older than the one with this ID")
	return cmd
}

func printEntry(t table, e admin.Entry) {
	forced := ""
	if e.Forced {
		forced = ", forced"
	}
	t.row(fmt.Sprintf("%s  %s %s %q by %s%s", clock(e.Time), e.Action, e.Kind, e.ID, e.Actor, forced))
	for _, field := range [][2]string{{"reason", e.Reason}, {"taken from", e.Holder}, {"loss", e.Loss()}, {"old", string(e.Old)}, {"new", string(e.New)}} {
		if field[1] != "" {
			t.row("  "+field[0], field[1])
		}
	}
}
