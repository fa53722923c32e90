package postgres_test

import (
	"os"
	"testing"

	"github.com/custody/custody/internal/testing/testbed"
	"github.com/custody/custody/internal/testing/torture"
)

func TestMain(m *testing.M) {
	torture.WorkerMain()
	os.Exit(testbed.Main(m))
}
