package custody_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoPublicDeclarationNamesAnInternalType(t *testing.T) {
	for _, folder := range []string{".", "custodyerr", "custodyproto", "custodytest", "postgres", "sqlite", "table"} {
		names, err := filepath.Glob(filepath.Join(folder, "*.go"))
		require.NoError(t, err)
		require.NotEmpty(t, names, folder)
		for _, name := range names {
			if !strings.HasSuffix(name, "_test.go") {
				assert.Empty(t, internalNames(t, name), name)
			}
		}
	}
}

// internalNames returns the names from internal packages that go doc shows for a file.
func internalNames(t *testing.T, name string) (found []string) {
	file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
	require.NoError(t, err)
	internal := map[string]bool{}
	for _, imported := range file.Imports {
		from := strings.Trim(imported.Path.Value, `"`)
		internal[path.Base(from)] = strings.Contains(from, "/internal/")
	}
	ast.FileExports(file)
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.BlockStmt:
			return false
		case *ast.FuncDecl:
			return n.Recv == nil || receiverIsExported(n.Recv.List[0].Type)
		case *ast.SelectorExpr:
			if from, ok := n.X.(*ast.Ident); ok && internal[from.Name] {
				found = append(found, from.Name+"."+n.Sel.Name)
			}
		}
		return true
	})
	return found
}

func receiverIsExported(receiver ast.Expr) bool {
	for n := range ast.Preorder(receiver) {
		if name, ok := n.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}
