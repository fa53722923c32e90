package postgres

// MoveShard is for the tests that import the torture harness, which imports this package.
var MoveShard = moveShard
