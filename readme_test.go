package custody_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/custody/custody"

func fileOf(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
}

func outputOf(t *testing.T, dir, program string, args ...string) string {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

// fenced joins the blocks of one language in a page.
func fenced(t *testing.T, page, language string) (all []byte) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(fileOf(t, page), -1) {
		all = append(all, match[1]...)
	}
	require.NotEmpty(t, all)
	return all
}

// buildPage builds the Go blocks of a page as game.exe, in a module of their own, and returns its folder.
func buildPage(t *testing.T, page string) string {
	here, err := os.Getwd()
	require.NoError(t, err)
	// Borrowing this module's requirements keeps the build off the network.
	mod := bytes.Replace(fileOf(t, "go.mod"), []byte(module), []byte("game"), 1)
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"go.mod":  fmt.Appendf(mod, "\nrequire %[1]s v0.0.0\nreplace %[1]s => %q\n", module, here),
		"go.sum":  fileOf(t, "go.sum"),
		"main.go": fenced(t, page, "go"),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	outputOf(t, dir, "go", "build", "-o", "game.exe")
	return dir
}

func TestReadmeProgramRunsInAnotherModule(t *testing.T) {
	dir := buildPage(t, "README.md")
	require.Equal(t, "gold: 10\n", outputOf(t, dir, filepath.Join(dir, "game.exe")))
	require.Equal(t, "gold: 20\n", outputOf(t, dir, filepath.Join(dir, "game.exe")))
}

func TestRootPackageImportsNoDriverOrTransport(t *testing.T) {
	deps := strings.Fields(outputOf(t, ".", "go", "list", "-deps"))
	require.Contains(t, deps, module+"/internal/core")
	for _, dep := range deps {
		require.NotRegexp(t, `pgx|sqlite|protobuf|connectrpc|^net/http$`, dep)
	}
}
