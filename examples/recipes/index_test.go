package recipes_test

import (
	"testing"

	"github.com/custody/custody/internal/testing/doctest"
)

func TestIndexRecipesMatchTheManual(t *testing.T) {
	doctest.Same(t, "../../docs/indexes.md", "index_name_test.go", "index_board_test.go", "index_search_test.go")
}
