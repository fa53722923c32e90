package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../../../.."

func TestEveryPatchApplies(t *testing.T) {
	for _, m := range mutants {
		_, err := m.apply(root)
		require.NoError(t, err, m.name)
	}
}

func TestStalePatchFails(t *testing.T) {
	_, err := mutant{patches: []patch{{"go.mod", "no such text", "", 1}}}.apply(root)
	require.ErrorContains(t, err, "no longer applies")
}
