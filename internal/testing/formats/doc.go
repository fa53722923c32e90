// Package formats holds a store of each released format for each engine, and the test that opens them whole.
//
// The files in testdata are never changed. To release a format, raise the tests' constant released and write its files with
//
//	go test ./internal/testing/formats -run TestWriteFixtures -write
package formats
