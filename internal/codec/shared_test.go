package codec

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheOutermostSharedThingIsNamedWhereverItLies(t *testing.T) {
	type (
		box   struct{ Inner *box }
		shelf struct{ Left, Right *box }
	)
	c := mustNew[shelf](t)
	for outer := range 2 {
		boxes := make([]box, 2)
		boxes[outer].Inner = &boxes[1-outer]
		_, _, err := c.Advance(nil, &shelf{&boxes[outer], &boxes[outer]})
		assert.ErrorContains(t, err, "Right: it shares memory with Left,")
	}
}
