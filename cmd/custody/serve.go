package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/custody/custody/internal/admin"
	"github.com/custody/custody/internal/console"
	"github.com/custody/custody/internal/core"
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/server"
)

// ballast is memory that is never touched. The server keeps so little that the collector would otherwise run without a pause.
const ballast = 32 << 20

type serveFlags struct {
	listen, cert, key, logLevel string
	plaintext                   bool
	consoleHosts                []string
	options                     server.Options
	certificate                 *certificate // set by check, if there is one
}

func serveCommand(a *app) *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the store to game servers in any language",
		Long: `Serve the store to game servers in any language, over gRPC and JSON.

It creates the store if there is none. The first start makes an admin token and shows it once.
Off a terminal and without --json, it writes the token to the file custody-admin-token instead.
Logs go to standard error. SIGTERM lets the calls in flight finish. SIGHUP reads the certificate again.`,
		Args: asInUse,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.serve(cmd.Context(), f, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:7480", "the address to listen on")
	flags.StringVar(&f.cert, "tls-cert", "", "a PEM file with the certificate chain")
	flags.StringVar(&f.key, "tls-key", "", "a PEM file with the private key")
	flags.BoolVar(&f.plaintext, "allow-plaintext", false, "listen beyond loopback without TLS, which shows tokens to the network")
	flags.StringVar(&f.logLevel, "log-level", "info", "debug (logs every call), info, warn or error")
	flags.IntVar(&f.options.MaxCalls, "max-calls", server.DefaultMaxCalls, "calls in flight, for each of heartbeats, waiting calls, monitoring and the rest")
	flags.Int64Var(&f.options.MaxBytes, "max-bytes", server.DefaultMaxBytes, "bytes of requests, records and replies in flight")
	flags.DurationVar(&f.options.ReadTimeout, "read-timeout", server.DefaultReadTimeout, "how long a client may take to send a request")
	flags.DurationVar(&f.options.Drain, "drain", server.DefaultDrain, "how long calls in flight may go on after SIGTERM")
	flags.StringSliceVar(&f.consoleHosts, "console-host", nil, "a host name by which people reach the console, beyond localhost and the certificate's names")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

// check refuses bad flags before anything is created, and returns the address to listen on.
func (f *serveFlags) check() (*net.TCPAddr, error) {
	if o := f.options; o.MaxCalls <= 0 || o.ReadTimeout <= 0 || o.Drain <= 0 {
		return nil, fault.New(fault.Config, "--max-calls, --read-timeout and --drain must be above zero")
	}
	if f.options.MaxBytes < server.LeastMaxBytes {
		return nil, fault.New(fault.Config, "--max-bytes must be at least %d, to fit the largest call", server.LeastMaxBytes)
	}
	if f.cert != "" {
		f.certificate = &certificate{chain: f.cert, key: f.key}
		if _, err := f.certificate.load(); err != nil {
			return nil, fault.Wrap(fault.Config, err, "--tls-cert and --tls-key")
		}
		f.options.TLS = &tls.Config{GetCertificate: f.certificate.get}
	}
	address, err := net.ResolveTCPAddr("tcp", f.listen)
	if err != nil {
		return nil, fault.Wrap(fault.Config, err, "--listen takes HOST:PORT")
	}
	if !address.IP.IsLoopback() && f.options.TLS == nil && !f.plaintext {
		return nil, fault.New(fault.Config,
			"--listen %s would show tokens to the network; give --tls-cert and --tls-key, or --allow-plaintext if something else encrypts", f.listen)
	}
	return address, nil
}

func (a *app) serve(ctx context.Context, f serveFlags, out, logs io.Writer) (err error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP) // for good, so that a late one cannot cut the drain short
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.logLevel)); err != nil {
		return fault.New(fault.Config, "--log-level takes debug, info, warn or error")
	}
	logger := slog.New(slog.NewTextHandler(logs, &slog.HandlerOptions{Level: level}))
	if a.json {
		logger = slog.New(slog.NewJSONHandler(logs, &slog.HandlerOptions{Level: level}))
	}
	address, err := f.check()
	if err != nil {
		return err
	}
	hosts, err := f.consoleNames()
	if err != nil {
		return err
	}
	l, err := net.ListenTCP("tcp", address)
	if err != nil {
		return fault.Wrap(fault.Config, err, "--listen")
	}
	defer l.Close()
	c, err := a.open(ctx, core.Config{Server: admin.CommandName("serve"), Logger: logger})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	defer runtime.KeepAlive(make([]byte, ballast))
	s := server.New(c, f.options)
	s.Handle("/", console.New(c, s, hosts))
	// A signal must not come between storing the token and showing it.
	token, err := s.Tokens().Bootstrap(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	url := "http://" + l.Addr().String()
	if f.options.TLS != nil {
		url = "https://" + l.Addr().String()
	}
	if token != "" && !a.json && !isTerminal(out) { // the output is probably kept in a log
		fileFirstToken(context.WithoutCancel(ctx), s.Tokens(), token, logger)
		token = ""
	}
	if err := a.printServing(out, url, token); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		keepRenewing(ctx, f.certificate, hangups, out, logger)
	}()
	logger.Info("custody: serving", slog.String("url", url), slog.String("engine", string(c.Traits.Dialect)))
	return s.Serve(ctx, l)
}

func (a *app) printServing(out io.Writer, url, token string) error {
	if a.json {
		return printJSON(out, struct {
			URL   string `json:"url"`
			Token string `json:"token,omitzero"`
		}{url, token})
	}
	text := "Listening on " + url + "\nThe console is at " + url + "/\n"
	if token != "" {
		text += "The admin token, shown only this once:\n\n  export CUSTODY_TOKEN=" + token + "\n\n"
	}
	_, err := fmt.Fprint(out, text)
	return err
}
