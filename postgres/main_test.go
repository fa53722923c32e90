package postgres_test

import (
	"os"
	"testing"

	"github.com/custody/custody/internal/testbed"
	"github.com/custody/custody/internal/torture"
)

func TestMain(m *testing.M) {
	torture.WorkerMain()
	os.Exit(testbed.Main(m))
}
