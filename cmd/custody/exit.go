package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/fault"
)

// The exit codes, which docs/admin.md lists.
const (
	exitFailed      = 1
	exitUsage       = 2 // bad flags, arguments or input
	exitNotFound    = 3
	exitRefused     = 4 // the record changed, is held, has mail or would change its shape
	exitUnavailable = 5
	exitUnknown     = 6 // a commit may or may not have happened
	exitInterrupted = 130
)

func exitCode(err error) int {
	switch fault.CodeOf(err) {
	case fault.Invalid, fault.Config:
		return exitUsage
	case fault.NotFound:
		return exitNotFound
	case fault.Conflict, fault.Held, fault.HasMail, fault.Exists, fault.Schema, fault.Lost, fault.KeyReused:
		return exitRefused
	case fault.Unavailable, fault.Timeout, fault.Busy:
		return exitUnavailable
	case fault.OutcomeUnknown:
		return exitUnknown
	}
	if errors.Is(err, context.Canceled) {
		return exitInterrupted
	}
	return exitFailed
}

// report prints err to standard error, and returns the exit code.
func (a *app) report(cmd *cobra.Command, err error) int {
	exit, code := exitCode(err), string(fault.CodeOf(err))
	message := strings.TrimPrefix(err.Error(), "custody: ")
	switch {
	case !a.started:
		exit, code = exitUsage, "usage"
		// Cobra indents its suggestions with tabs, which safeLines would escape.
		message = strings.ReplaceAll(strings.TrimSpace(message), "\t", "  ") + fmt.Sprintf("\nSee '%s --help'.", cmd.CommandPath())
	case exit == exitInterrupted:
		message = strings.Replace(message, "canceled: context canceled", "interrupted", 1)
	case code == string(fault.Config) && !cmd.Flags().Changed("db") && strings.Contains(message, a.db):
		message += "\nName the store with --db or CUSTODY_DB."
	}
	if a.json {
		_ = printJSON(cmd.ErrOrStderr(), struct {
			Error string `json:"error"`
			Code  string `json:"code,omitzero"`
		}{strings.ToValidUTF8(message, "\uFFFD"), code})
	} else {
		fmt.Fprintln(cmd.ErrOrStderr(), "custody:", safeLines(message))
	}
	return exit
}
