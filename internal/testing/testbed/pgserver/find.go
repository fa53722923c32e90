package pgserver

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// ErrMissing means that a program is not installed. The error that wraps it
// says what to install.
var ErrMissing = errors.New("program not found")

// findPostgres returns the directory of PostgreSQL's server programs.
func findPostgres() (string, error) {
	path, err := find("postgres",
		"install PostgreSQL 15 or later (apt-get install postgresql, or brew install postgresql)",
		"/usr/lib/postgresql/[1-9][0-9]/bin", "/usr/pgsql-[1-9][0-9]/bin",
		"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
		"/Applications/Postgres.app/Contents/Versions/latest/bin")
	return filepath.Dir(path), err
}

func findPgBouncer() (string, error) {
	return find("pgbouncer", "install PgBouncer (apt-get install pgbouncer, or brew install pgbouncer)",
		"/usr/sbin", "/opt/homebrew/bin", "/usr/local/bin")
}

// find looks on PATH and then in the directories that match each pattern,
// highest version first. It follows links, to where the program's siblings are.
func find(program, hint string, patterns ...string) (string, error) {
	candidates := []string{program}
	for _, pattern := range patterns {
		matches, err := filepath.Glob(filepath.Join(pattern, program))
		if err != nil {
			return "", err
		}
		slices.Reverse(matches)
		candidates = append(candidates, matches...)
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return filepath.EvalSymlinks(path)
		}
	}
	return "", fmt.Errorf("%s: %w: %s", program, ErrMissing, hint)
}
