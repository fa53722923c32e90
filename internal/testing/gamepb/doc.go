// Package gamepb has protobuf messages for tests and benchmarks.
package gamepb

//go:generate protoc --go_out=. --go_opt=paths=source_relative,apilevelMopaque.proto=API_OPAQUE game.proto opaque.proto
