// Package clients has the suite that every client of custody serve passes. clients/README.md describes it.
package clients
