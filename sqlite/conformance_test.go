package sqlite

import (
	"path/filepath"
	"testing"

	"github.com/custody/custody/internal/engine"
	"github.com/custody/custody/internal/testing/enginetest"
)

func TestConformance(t *testing.T) {
	enginetest.Run(t, func(t *testing.T) engine.Database { return File(filepath.Join(t.TempDir(), "game.db")) })
}
