package postgres

// For the tests that import the torture harness, which imports this package.
var (
	CitusSchema = citusSchema
	MoveShard   = moveShard
)
