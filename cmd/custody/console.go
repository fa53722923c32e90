package main

import (
	"regexp"
	"slices"

	"github.com/custody/custody/internal/fault"
)

var validHost = regexp.MustCompile(`^(\*\.)?[\w-]+(\.[\w-]+)*\.?(:\d+)?$`)

// consoleNames returns the host names that the console answers to: those given, the one in --listen, and the certificate's.
func (f *serveFlags) consoleNames() ([]string, error) {
	for _, host := range f.consoleHosts {
		if !validHost.MatchString(host) {
			return nil, fault.New(fault.Config, "--console-host takes a name such as custody.example.com; %q is not one", host)
		}
	}
	names := append(slices.Clone(f.consoleHosts), f.listen)
	if f.options.TLS != nil {
		names = append(names, f.certificate.pair.Load().Leaf.DNSNames...)
	}
	return names, nil
}
