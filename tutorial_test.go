package custody_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// terminal is one of the tutorial's servers.
type terminal struct {
	cmd      *exec.Cmd
	keyboard io.Writer
	screen   *bufio.Reader
	prompt   string
}

func openTerminal(t *testing.T, dir, name string) *terminal {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "game.exe"), name)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	keyboard, err := cmd.StdinPipe()
	require.NoError(t, err)
	screen, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { cancel(); _ = cmd.Wait() })
	term := &terminal{cmd, keyboard, bufio.NewReader(screen), name + "> "}
	require.Empty(t, term.untilPrompt(t))
	return term
}

func (term *terminal) untilPrompt(t *testing.T) string {
	for text := ""; ; {
		more, err := term.screen.ReadString(' ')
		require.NoError(t, err, "after %q", text+more)
		text += more
		if output, ok := strings.CutSuffix(text, term.prompt); ok {
			return output
		}
	}
}

// enter types a command and returns what it printed.
func (term *terminal) enter(t *testing.T, command string) string {
	if command == "^C" {
		require.NoError(t, term.cmd.Process.Kill())
		require.Error(t, term.cmd.Wait())
		return ""
	}
	_, err := fmt.Fprintln(term.keyboard, command)
	require.NoError(t, err)
	if command == "quit" {
		require.NoError(t, term.cmd.Wait())
		return ""
	}
	return term.untilPrompt(t)
}

func TestTutorialPlaysAsWritten(t *testing.T) {
	const page = "docs/tutorial.md"
	dir := buildPage(t, page)
	terminals := map[string]*terminal{"east": openTerminal(t, dir, "east"), "west": openTerminal(t, dir, "west")}
	want, got := string(fenced(t, page, "text")), ""
	for line := range strings.Lines(want) {
		if name, command, ok := strings.Cut(strings.TrimSpace(line), "> "); ok {
			got += line + terminals[name].enter(t, command)
		}
	}
	require.Equal(t, want, got)
}
