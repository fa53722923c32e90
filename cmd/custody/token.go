package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/auth"
	"github.com/custody/custody/internal/core"
)

// firstTokenFile is where the first admin token goes, in the current folder, when no person is there to see it.
const firstTokenFile = "custody-admin-token"

// fileFirstToken saves the first admin token and logs where. If it cannot, it revokes the token, which frees its name.
func fileFirstToken(ctx context.Context, tokens *auth.Tokens, token string, logger *slog.Logger) {
	path, err := writeSecret(firstTokenFile, token+"\n")
	if err != nil {
		logger.Error(`custody: the first admin token could not be saved; make one with "custody token create NAME --role admin"`,
			slog.Any("error", errors.Join(err, tokens.Revoke(ctx, auth.FirstName))))
		return
	}
	logger.Warn("custody: the first admin token is in a file; keep it somewhere safe, and delete the file", slog.String("file", path))
}

// writeSecret creates a file that only its owner can read, and returns its path. If the name is taken, it adds a suffix.
func writeSecret(name, secret string) (string, error) {
	folder, err := os.Getwd()
	if err != nil {
		return "", err
	}
	f, err := os.OpenFile(filepath.Join(folder, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, os.ErrExist) {
		f, err = os.CreateTemp(folder, name+"-")
	}
	if err != nil {
		return "", err
	}
	_, err = f.WriteString(secret)
	return f.Name(), errors.Join(err, f.Sync(), f.Close())
}

func tokenCommand(a *app) *cobra.Command {
	// Requiring the store keeps a mistyped --db from yielding a token that no server knows.
	withTokens := func(run func(*cobra.Command, []string, *auth.Tokens) error) func(*cobra.Command, []string) error {
		return func(cmd *cobra.Command, args []string) error {
			c, err := a.open(cmd.Context(), core.Config{Server: admin.CommandName("token"), Existing: true})
			if err != nil {
				return err
			}
			return errors.Join(run(cmd, args, auth.New(c)), c.Close())
		}
	}

	var role string
	create := &cobra.Command{
		Use: "create NAME", Short: "Make a token and show it once", Args: asInUse,
		RunE: withTokens(func(cmd *cobra.Command, args []string, tokens *auth.Tokens) error {
			secret, err := tokens.Create(cmd.Context(), args[0], auth.Role(role))
			if err != nil {
				return err
			}
			if a.json {
				return printJSON(cmd.OutOrStdout(), map[string]string{"name": args[0], "role": role, "token": secret})
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), secret)
			return err
		}),
	}
	create.Flags().StringVar(&role, "role", string(auth.ReadOnly), "read-only, server or admin")

	list := &cobra.Command{
		Use: "list", Short: "List the tokens", Args: asInUse,
		RunE: withTokens(func(cmd *cobra.Command, _ []string, tokens *auth.Tokens) error {
			all, err := tokens.List(cmd.Context())
			if err != nil {
				return err
			}
			if a.json {
				for _, token := range all {
					err = errors.Join(err, printJSON(cmd.OutOrStdout(), token))
				}
				return err
			}
			t := newTable(cmd.OutOrStdout(), "NAME", "ROLE", "CREATED")
			for _, token := range all {
				t.row(token.Name, token.Role, token.Created.Format(time.RFC3339))
			}
			return t.Flush()
		}),
	}

	revoke := &cobra.Command{
		Use: "revoke NAME", Short: "End a token, on every instance within " + auth.CacheTime.String(), Args: asInUse,
		RunE: withTokens(func(cmd *cobra.Command, args []string, tokens *auth.Tokens) error {
			if err := tokens.Revoke(cmd.Context(), args[0]); err != nil {
				return err
			}
			if a.json {
				return printJSON(cmd.OutOrStdout(), map[string]string{"revoked": args[0]})
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Revoked %s.\n", args[0])
			return err
		}),
	}

	cmd := &cobra.Command{
		Use: "token", Short: "Create, list and revoke the server's bearer tokens", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(create, list, revoke)
	return cmd
}
