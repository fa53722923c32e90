package custody

import "github.com/custody/custody/internal/engine"

// Database is where a store lives. Get one from sqlite.File, postgres.URL or postgres.Pool.
type Database = engine.Database
