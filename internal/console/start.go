package console

import (
	"io/fs"
	"net/url"

	"github.com/custody/custody/internal/engine"
)

// snippet is a first program in one language. Its lines are those of the README that it names.
type snippet struct{ Language, File, Readme, Setup string }

var snippets = []snippet{
	{"Go", "go.txt", "README.md", "go get github.com/custody/custody"},
	{"TypeScript", "typescript.txt", "clients/typescript/README.md", "cd clients/typescript && npm ci && npm pack"},
	{"C#", "csharp.txt", "clients/csharp/README.md", "dotnet pack clients/csharp/src -o FEED"},
	{"Java and Kotlin", "java.txt", "clients/jvm/README.md", "mvn install"},
}

// Code returns the program.
func (s snippet) Code() (string, error) {
	code, err := fs.ReadFile(files, "snippets/"+s.File)
	return string(code), err
}

func (c *console) startPage(v *visit) error { return c.start(v, false) }

// start says how to get records into the store. With empty, it stands in for the overview.
func (c *console) start(v *visit, empty bool) error {
	servers, err := c.holders(v.Context(), tally{})
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "http", Host: v.Host}
	if v.overTLS() {
		address.Scheme = "https"
	}
	live, _ := countGames(servers)
	return v.show("start", "Get started", struct {
		Empty, Postgres bool
		Live            int64
		URL             string
		Snippets        []snippet
	}{empty, c.core.Traits.Dialect != engine.SQLite, live, address.String(), snippets})
}
