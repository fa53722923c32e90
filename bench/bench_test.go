package main

import (
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/custody/custody/internal/testing/testbed"
)

var smoke = config{duration: 5 * time.Millisecond, rounds: 1, size: 0.001}

func TestEveryRowRuns(t *testing.T) {
	t.Parallel()
	c := smoke
	c.rows, c.duration, c.chart = ".*", time.Millisecond, filepath.Join(t.TempDir(), "ratios.svg")
	var out strings.Builder
	testbed.Check(t, run(t.Context(), c, &out, io.Discard))

	bars := 0
	for _, r := range rows() {
		assert.Contains(t, out.String(), "(`"+r.name+"`)")
		if !r.byLatency {
			bars += len(r.baselines)
		}
	}
	data, err := os.ReadFile(c.chart)
	require.NoError(t, err)
	var svg struct {
		Bars []struct{} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal(data, &svg))
	assert.Len(t, svg.Bars, bars)
}

// Each side runs a round, and then its tables are put back as they were before it.
func TestVerificationNoticesLostWrites(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	l, err := openLab(ctx, smoke)
	testbed.Check(t, err)
	t.Cleanup(func() { assert.NoError(t, l.close()) })
	eachTable := func(statements string) string {
		return `DO $$ DECLARE t text; BEGIN
			FOREACH t IN ARRAY '{custody_heads,custody_parts,parts,stacks}'::text[] LOOP
				IF to_regclass(t) IS NOT NULL THEN EXECUTE format('` + statements + `', t); END IF;
			END LOOP; END $$`
	}
	chosen, err := choose("save-64|trade|login|flush|hot|create|bulk-10|mail-send|mail-take|once-first|migrate")
	require.NoError(t, err)
	for _, r := range chosen {
		for _, side := range r.sides() {
			t.Run(r.name+"/"+side.name, func(t *testing.T) {
				s, err := l.newSite(ctx)
				require.NoError(t, err)
				// Closing reports the sessions whose records went back in time.
				defer func() { t.Log("closing:", l.clear(ctx)) }()
				work, err := side.setup(ctx, s)
				require.NoError(t, err)
				require.NoError(t, s.exec(ctx, eachTable(`CREATE TABLE old_%1$s AS TABLE %1$s`)))
				_, err = work.round(ctx, l, l.duration)
				require.NoError(t, err)
				require.NoError(t, work.verify(ctx))
				require.NoError(t, s.exec(ctx, eachTable(`DELETE FROM %1$s; INSERT INTO %1$s TABLE old_%1$s`)))
				require.ErrorIs(t, work.verify(ctx), errNotStored)
			})
		}
	}
}

func checkSizes[T any](t *testing.T, sh shape[T], whole, changed int) {
	t.Helper()
	m := newMemory(sh, 1)
	_, part, err := m.change(0, 1)
	require.NoError(t, err)
	record, err := json.Marshal(m.values[0])
	require.NoError(t, err)
	assert.InEpsilon(t, whole, len(record), 0.1, "the record has %d bytes", len(record))
	assert.InEpsilon(t, changed, len(part), 0.1, "the part has %d bytes", len(part))
}

func TestShapesHaveTheirStatedSizes(t *testing.T) {
	checkSizes(t, usual, 15_000, 1000)
	checkSizes(t, hoarder, 500_000, 1000)
	checkSizes(t, tiny, 300, 40)
	checkSizes(t, loose, 15_000, 1000)
	checkSizes(t, shared, 5000, 1000)
}

func TestVerdicts(t *testing.T) {
	o := outcome{results: []result{{rate: 500, p99: 10}, {rate: 100, p50: 1}}}
	assert.Equal(t, "4×: met", o.verdict(0, 4))
	assert.Equal(t, "8×: **missed**", o.verdict(0, 8))
	o.byLatency = true
	assert.Equal(t, "20×: met", o.verdict(0, 20))
	assert.Equal(t, "8×: **missed**", o.verdict(0, 8))
}

func TestBadFlagsAreRefused(t *testing.T) {
	for cause, c := range map[string]config{
		"no row":          {rows: "sav"},
		"-rows: error":    {rows: "("},
		"above zero":      {},
		"exactly one row": {duration: 1, rounds: 1, size: 1, profile: "cpu.prof"},
	} {
		assert.ErrorContains(t, run(t.Context(), c, io.Discard, io.Discard), cause)
	}
}
