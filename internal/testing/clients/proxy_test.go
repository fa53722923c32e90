package clients

import (
	"github.com/custody/custody/internal/fault"
	"github.com/custody/custody/internal/testing/testbed/faultproxy"
)

// refusingProxy has a client that has reached Custody run out of patience on a proxy's own replies.
func refusingProxy(g *game) {
	g.create("ada", account{})
	g.connect(command{PatienceMs: 1000})
	for _, name := range []string{"404", "an error of its own"} {
		g.proxy.Spoil(func(method string) faultproxy.Spoiler {
			if method == "Get" {
				return faultproxy.Spoilers[name]
			}
			return nil
		})
		g.fails(fault.Unavailable, g.Send(command{Op: "get", Record: "ada"}))
	}
}
