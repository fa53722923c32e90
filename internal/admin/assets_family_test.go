package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/custody/custody/internal/history"
)

func TestLogSelectsAFamilyAsTheEconomyNamesIt(t *testing.T) {
	c := Commit{Transactions: []Transaction{{Assets: Assets{
		Moved:  []Move{{Asset: "item/1"}, {Asset: "items/2"}, {Asset: "item"}},
		Minted: []history.Supply{{Asset: "gold"}, {Asset: "item/1"}},
	}}}}
	if assert.True(t, c.about(LogFilter{Asset: "item/*"})) {
		assert.Equal(t, Assets{Moved: []Move{{Asset: "item/1"}}, Minted: []history.Supply{{Asset: "item/1"}}}, c.Transactions[0].Assets)
	}
}
