// Package doctest keeps the Go code in a page of the manual identical to code that is tested.
package doctest

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```$")

// Same fails the test unless the page's Go blocks are, in order, what follows the import block of each source file.
func Same(t *testing.T, page string, sources ...string) {
	t.Helper()
	blocks := goBlock.FindAllStringSubmatch(read(t, page), -1)
	require.Equal(t, len(sources), len(blocks), "Go blocks in %s", page)
	for i, source := range sources {
		_, code, _ := strings.Cut(read(t, source), "\n)\n\n")
		require.Equal(t, code, blocks[i][1], "copy what follows the imports of %s into Go block %d of %s", source, i+1, page)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}
