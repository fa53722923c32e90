package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/catalog"
)

func kindsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "kinds [KIND]",
		Short: "Show the types that servers have declared for kinds and mailboxes",
		Long: `Show the types that servers have declared for kinds and mailboxes, newest first, and the live servers that use each.
With a kind, it also shows the top-level fields and the indexes. With --json, each line has the whole JSON Schema.`,
		Example:           "  custody kinds\n  custody kinds player\n  custody kinds player --json | jq .json_schema",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.complete,
		RunE: a.operate(toRead, func(o *operation) error {
			kind := strings.Join(o.args, "")
			heading := []any{"KIND", "MAILBOX", "SCHEMA", "DECLARED", "LIVE SERVERS"}
			_, err := printEach(o, o.Declared(o.ctx, kind), 0, heading, func(t table, d admin.Declared) {
				t.row(d.Kind, cmp.Or(d.Mailbox, "-"), d.Schema, clock(d.Declared), cmp.Or(strings.Join(d.Servers, ", "), "-"))
				if kind == "" {
					return
				}
				shape := catalog.Type{JSONSchema: d.JSONSchema}.Shape()
				if shape.Fields() == nil {
					t.row("", "", "", "", shape.String())
				}
				for _, name := range shape.Fields() {
					t.row("", "", "", "  "+name, shape.Field(name).String())
				}
			})
			if kind == "" || a.json || err != nil {
				return err
			}
			for ix, err := range o.Indexes(o.ctx, kind) {
				if err != nil {
					return err
				}
				_ = say(o.out, "Index %q: %s; %s", ix.Name, ix.Summary(), ix.State)
			}
			return nil
		}),
	}
}
