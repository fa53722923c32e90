package doctest

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
)

var (
	fenced     = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	codeSpan   = regexp.MustCompile("`[^`]*`")
	inlineLink = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading    = regexp.MustCompile(`(?m)^#+ +(.*?)\s*$`)
	notInSlug  = regexp.MustCompile(`[^\pL\pN _-]`)
	citedPage  = regexp.MustCompile(`(?:^|[\s"(])(docs/[a-z-]+\.md(?:#[a-z-]+)?)`)
)

// anchors returns the fragments that GitHub gives to the headings of a page.
func anchors(page []byte) map[string]bool {
	all := map[string]bool{}
	for _, match := range heading.FindAllSubmatch(fenced.ReplaceAll(page, nil), -1) {
		slug := strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(string(match[1])), ""), " ", "-")
		anchor := slug
		for n := 1; all[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", slug, n)
		}
		all[anchor] = true
	}
	return all
}

func resolves(tree fs.FS, file, anchor string) bool {
	if anchor == "" {
		_, err := fs.Stat(tree, file)
		return err == nil
	}
	page, err := fs.ReadFile(tree, file)
	return err == nil && anchors(page)[anchor]
}

// brokenLinks checks the relative links in Markdown, and the pages that comments and messages cite.
func brokenLinks(t *testing.T, tree fs.FS) (broken []string, checked int) {
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == "dist" || entry.Name() == ".git") {
			return fs.SkipDir
		}
		ext := path.Ext(name)
		if ext != ".md" && ext != ".go" && ext != ".proto" && ext != ".ts" {
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		pattern, base := citedPage, "."
		if ext == ".md" {
			pattern, base = inlineLink, path.Dir(name)
			text = codeSpan.ReplaceAll(fenced.ReplaceAll(text, nil), nil)
		}
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			link := string(match[1])
			if strings.Contains(link, ":") {
				continue
			}
			file, anchor, _ := strings.Cut(link, "#")
			target := path.Join(base, file)
			if file == "" {
				target = name
			}
			if checked++; !resolves(tree, target, anchor) {
				broken = append(broken, name+": "+link)
			}
		}
		return err
	}))
	return broken, checked
}

func TestEveryLinkResolves(t *testing.T) {
	broken, checked := brokenLinks(t, os.DirFS("../../.."))
	require.Empty(t, broken)
	require.NotZero(t, checked)
}

func TestBrokenLinksAreFound(t *testing.T) {
	broken, checked := brokenLinks(t, fstest.MapFS{
		"README.md": {Data: []byte("[a](book/a.md#the-tx-call) [b](book/a.md#comment) ![c](gone.png) [d](https://example.com) `f[T](x)`")},
		"book/a.md": {Data: []byte("# The `Tx` call\r\n```sh\n# comment\n```\n# Twice\n# Twice\n[a](#twice-1) [b](#twice-2) [c](../README.md)")},
		"main.go":   {Data: []byte("// See docs" + "/gone.md.")},
	})
	require.Equal(t, []string{"README.md: book/a.md#comment", "README.md: gone.png", "book/a.md: #twice-2", "main.go: docs" + "/gone.md"}, broken)
	require.Equal(t, 7, checked)
}
