package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/custody/custody/internal/testing/driver"
)

// A client is one language's client of custody serve. build prepares its benchmark's program in the client's folder, with the
// toolchain that tool names, and returns the command that starts it. clients/README.md describes that program.
type client struct {
	name, tool string
	build      func(ctx context.Context, folder string) ([]string, error)
}

var languages = []client{
	{"typescript", "npm", buildTypeScript},
	{"csharp", "dotnet", buildCSharp},
	{"jvm", "mvn", buildJVM},
}

func buildTypeScript(ctx context.Context, folder string) ([]string, error) {
	if _, err := os.Stat(filepath.Join(folder, "node_modules")); err != nil {
		if err := runIn(ctx, folder, "npm", "ci", "--no-audit", "--no-fund"); err != nil {
			return nil, err
		}
	}
	return []string{"node", filepath.Join(folder, "test", "bench.js")}, runIn(ctx, folder, "npm", "run", "build")
}

func buildCSharp(ctx context.Context, folder string) ([]string, error) {
	program := filepath.Join(folder, "artifacts", "bin", "Custody.Tests", "release_net8.0", "Custody.Tests.dll")
	return []string{"dotnet", program, "bench"}, runIn(ctx, folder, "env", "DOTNET_CLI_TELEMETRY_OPTOUT=1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1",
		"dotnet", "build", "test", "-c", "Release", "-f", "net8.0", "--disable-build-servers", "-p:RunAnalyzers=false")
}

func buildJVM(ctx context.Context, folder string) ([]string, error) {
	var path []string
	for _, entry := range []string{"classes", "test-classes", "dependency/*"} {
		path = append(path, filepath.Join(folder, "target", entry))
	}
	return []string{"java", "-cp", strings.Join(path, string(os.PathListSeparator)), "dev.custody.Bench"},
		runIn(ctx, folder, "env", "MAVEN_OPTS=-XX:TieredStopAtLevel=1 "+os.Getenv("MAVEN_OPTS"), "mvn", "--batch-mode", "--quiet", "test-compile", "dependency:copy-dependencies", "-DincludeScope=runtime")
}

func runIn(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", program, args, err, out)
	}
	return nil
}

// A starter starts a client's program, which it builds once in a run.
type starter func(context.Context) (*driver.Driver, error)

// clientRows returns three rows for each language whose toolchain is installed, and one for all of those. They run only when chosen.
func clientRows() (rows []row) {
	var names []string
	var starts []starter
	for _, l := range languages {
		if _, err := exec.LookPath(l.tool); err != nil {
			continue
		}
		var command []string
		start := func(ctx context.Context) (_ *driver.Driver, err error) {
			if command == nil {
				root, err := checkout(ctx)
				if err != nil {
					return nil, err
				}
				built, err := l.build(ctx, filepath.Join(root, "clients", l.name))
				if err != nil {
					return nil, err
				}
				command = built
			}
			return driver.Start(command)
		}
		names, starts = append(names, l.name), append(starts, start)
		rows = append(rows,
			row{name: l.name + "-update", title: "In " + l.name + ": updates of the whole record that change one small field, 100 at a time (long)", unit: "calls", long: true,
				custody: clientWork(start, "update", earner, 1, 100, 60), baselines: []baseline{{"Update in Go", custodyUpdate(earner), target{}}}},
			row{name: l.name + "-field", title: "In " + l.name + ": updates of that field alone, 10,000 at a time (long)", unit: "calls", long: true,
				custody: clientWork(start, "field", earner, 1, 10_000, 30)},
			row{name: l.name + "-save", title: "In " + l.name + ": update and save of a 1 KB part, 512 writers, 4 at a time (long)", unit: "saves", long: true,
				custody: clientWork(start, "save", usual, remoteCallers, 4, 8), baselines: []baseline{{"locked, in process", lockedSave(usual, 512), target{}}}},
		)
	}
	if len(starts) == 0 {
		return nil
	}
	return append(rows, row{name: "clients-growth", long: true,
		title: "Each feature, small and large, in " + strings.Join(names, "; ") + " (long)",
		study: func(ctx context.Context, s *site) ([]finding, error) { return clientsGrowth(ctx, s, names, starts) }})
}

// clientWork has a client change each of its sessions so many times for each command, so that the pipe costs next to nothing.
// The first warm commands are not timed, since a client's runtime compiles its code while they run.
func clientWork(start starter, op string, sh shape[character], sessions, times, warm int) setup {
	return func(ctx context.Context, s *site) (*trial, error) {
		n := s.scaled(sessions)
		local, err := freeRealm(ctx, s, sh, n)
		if err != nil {
			return nil, err
		}
		at, err := serve(ctx, s)
		if err != nil {
			return nil, err
		}
		d, err := start(ctx)
		if err != nil {
			return nil, err
		}
		s.onClose(d.Stop)
		do := func(c driver.Command) error {
			_, err := d.Do(c)
			return err
		}
		t := &trial{
			workers: 1, units: n * times, noWAL: op != "save",
			op: func(context.Context, int) error {
				err := do(driver.Command{Op: op, Amount: int64(times)})
				for i := range n {
					err = local.note(i, int64(times), err)
				}
				return err
			},
			verify: all(func(context.Context) error { return do(driver.Command{Op: "close"}) }, local.verify),
		}
		err = do(driver.Command{Op: "connect", URLs: []string{at.URL}, Token: at.Token, Kind: kindName, Amount: int64(n)})
		for i := 0; i < s.scaled(warm) && err == nil; i++ {
			err = t.op(ctx, 0)
		}
		return t, err
	}
}
