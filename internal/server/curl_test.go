package server

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
)

// run returns what a program printed, and fails the test unless it succeeds.
func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s %s\n%s", program, args, out)
	return string(out)
}

// blocks returns the fenced blocks of one language in a Markdown file.
func blocks(t *testing.T, path, language string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var all strings.Builder
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1) {
		all.Write(match[1])
	}
	require.NotEmpty(t, all.String())
	return all.String()
}

// The comments in the walk-through are its output.
func TestCurlWalkThrough(t *testing.T) {
	t.Parallel()
	testbed.Need(t, "curl", "install curl")
	testbed.Need(t, "jq", "install jq")
	shell := testbed.Need(t, "bash", "install bash")
	a := start(t, newSQLite(t), Options{})
	script, want := blocks(t, "../../docs/protocol.md", "sh"), ""
	for line := range strings.Lines(script) {
		if output, ok := strings.CutPrefix(line, "# "); ok {
			want += output
		}
	}
	require.NotEmpty(t, want)
	assert.Equal(t, want, run(t, t.TempDir(), []string{"CUSTODY_URL=" + a.url, "CUSTODY_TOKEN=" + a.token}, shell, "-euo", "pipefail", "-c", script))
}
