package postgres

import (
	"os"
	"testing"

	"github.com/custody/custody/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }
