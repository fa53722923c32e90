// Package formats holds a store of each released format for each engine, and the test that opens them whole.
//
// The files in testdata are never changed. After raising engine.Format, write the new format's with
//
//	go test ./internal/formats -run TestWriteFixtures -write
package formats
