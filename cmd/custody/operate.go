package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/record"
)

// operation is one run of an operator's command on an open store.
type operation struct {
	*app
	*admin.Admin
	ctx       context.Context
	core      *core.Core
	args      []string
	in        *bufio.Reader
	out, note io.Writer // standard output, and standard error for what is not the result
}

// The ways to open a store. Only import, migrate and serve may create one.
var (
	toRead  = core.Config{Existing: true, ReadOnly: true}
	toWrite = core.Config{Existing: true}
)

// operate returns a RunE that runs fn on the open store.
func (a *app) operate(config core.Config, fn func(*operation) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		config.Server = admin.CommandName(cmd.Name())
		c, err := a.open(cmd.Context(), config)
		if err != nil {
			return err
		}
		err = fn(&operation{a, admin.New(c), cmd.Context(), c, args, bufio.NewReader(cmd.InOrStdin()), cmd.OutOrStdout(), cmd.ErrOrStderr()})
		return cmp.Or(err, c.Close())
	}
}

// result prints v for --json, and otherwise a sentence.
func (a *app) result(w io.Writer, v any, format string, args ...any) error {
	if a.json {
		return printJSON(w, v)
	}
	return say(w, format, args...)
}

// say prints one line.
func say(w io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintln(w, safe(fmt.Sprintf(format, args...)))
	return err
}

var errDeclined = errors.New("nothing was changed")

// confirm returns nil if the operator answers yes. otherwise tells a script how to do without the question.
func (o *operation) confirm(question, otherwise string) error {
	fmt.Fprintf(o.note, "%s [y/N] ", safe(question))
	answers := make(chan string, 1)
	go func() {
		line, _ := o.in.ReadString('\n')
		answers <- line
	}()
	select {
	case <-o.ctx.Done():
		fmt.Fprintln(o.note)
		return fault.Context(o.ctx)
	case line := <-answers:
		if line == "" {
			fmt.Fprintln(o.note)
			return fault.New(fault.Invalid, "nobody answered, so nothing was changed; %s", otherwise)
		}
		if answer := strings.ToLower(strings.TrimSpace(line)); answer != "y" && answer != "yes" {
			return errDeclined
		}
		return nil
	}
}

// changeFlags are those of every command that changes a record.
type changeFlags struct {
	admin.By
	force bool
	wait  time.Duration
}

// addBy adds the flags that say who makes a change, and why.
func addBy(cmd *cobra.Command, by *admin.By) {
	name := os.Getenv("SUDO_USER")
	if u, err := user.Current(); name == "" && err == nil {
		name = u.Username
	}
	host, _ := os.Hostname()
	cmd.Flags().StringVar(&by.Actor, "actor", name+"@"+host, "who you are, for the audit log")
	cmd.Flags().StringVar(&by.Reason, "reason", "", "why, for the audit log")
}

func (f *changeFlags) add(cmd *cobra.Command, force string) {
	addBy(cmd, &f.By)
	if force != "" {
		cmd.Flags().BoolVar(&f.force, "force", false, force)
	}
	cmd.Flags().DurationVar(&f.wait, "wait", 30*time.Second, "how long the holder gets to hand the record over")
}

// handOver runs fn, which asks a holder for a record, under --wait.
func (f *changeFlags) handOver(o *operation, fn func(context.Context) error) error {
	if f.wait <= 0 {
		return fault.New(fault.Invalid, "--wait must be above zero")
	}
	ctx, cancel := context.WithTimeout(o.ctx, f.wait)
	defer cancel()
	for {
		switch err := fn(ctx); {
		case fault.CodeOf(err) != fault.Held || record.IsRollingBack(err):
			return err
		case o.ctx.Err() != nil:
			return fault.Context(o.ctx)
		case ctx.Err() != nil: // otherwise a claim has given up by its own limit, which is shorter than --wait
			return fmt.Errorf("%w\nIf that server is stuck, fence it with 'custody release --force'", err)
		}
	}
}

// onRecord makes cmd take a kind and an ID, and complete them from the store.
func (a *app) onRecord(cmd *cobra.Command) *cobra.Command {
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != 2 {
			return fmt.Errorf("%s takes a kind and an ID, as in: custody %[1]s player alice", cmd.Name())
		}
		return nil
	}
	cmd.ValidArgsFunction = a.complete
	return cmd
}

// orNone accepts no arguments, or those that check does.
func orNone(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		return check(cmd, args)
	}
}

func (a *app) complete(cmd *cobra.Command, args []string, typed string) (words []string, _ cobra.ShellCompDirective) {
	const most = 100
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	cmd.SetContext(ctx)
	// Whatever fails, there is just nothing to offer.
	_ = readVariables(cmd.Flags())
	_ = a.operate(toRead, func(o *operation) (err error) {
		if len(args) == 0 {
			words, err = o.Kinds(ctx)
		} else if len(args) == 1 && cmd.ValidateArgs(append(args, typed)) == nil {
			for r, err := range o.List(ctx, admin.Filter{Kind: args[0], Prefix: typed}) {
				if err != nil || len(words) == most {
					break
				}
				words = append(words, r.ID)
			}
		}
		return err
	})(cmd, args)
	// A shell may expand what it is offered, so a name with any of its syntax is left out.
	return slices.DeleteFunc(words, func(word string) bool { return !plainWord.MatchString(word) }), cobra.ShellCompDirectiveNoFileComp
}

var plainWord = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.:@/-]*$`)

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// progress returns a bar that shows only on a terminal. A total of -1 is unknown. Call Finish, which erases it.
func progress(w io.Writer, what string, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	return progressbar.NewOptions64(total, append([]progressbar.Option{
		progressbar.OptionSetWriter(w), progressbar.OptionSetVisibility(isTerminal(w)), progressbar.OptionSetDescription(what),
		progressbar.OptionThrottle(100 * time.Millisecond), progressbar.OptionShowCount(), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetWidth(20), progressbar.OptionSetSpinnerChangeInterval(0),
	}, options...)...)
}
