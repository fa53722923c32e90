package main

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"math"
	"os"
	"strings"
)

const (
	chartWidth          = 820
	plotLeft, plotRight = 340.0, 760.0
	plotTop, barPitch   = 64, 20
	// These have enough contrast on white and on a dark page, so the chart needs no background and no media query.
	ink, ahead, behind = "#737d88", "#2f81f7", "#d9730d"
)

// writeChart draws Custody's rate over each baseline's, as bars that start at 1× on a logarithmic scale.
func writeChart(path string, outcomes []outcome) error {
	type bar struct {
		row, against string
		ratio, floor float64
	}
	var bars []bar
	low, high := 0.0, 1.0 // powers of two
	for _, o := range outcomes {
		for i, b := range o.baselines {
			if o.byLatency {
				continue
			}
			next := bar{"", b.name, o.ratio(i), b.floor}
			if i == 0 {
				next.row = o.name
			}
			bars = append(bars, next)
			for _, v := range []float64{next.ratio, cmp.Or(next.floor, 1)} {
				low, high = min(low, math.Floor(math.Log2(v))), max(high, math.Ceil(math.Log2(v)))
			}
		}
	}
	if len(bars) == 0 {
		return errors.New("-chart: no row that ran compares rates")
	}
	x := func(ratio float64) float64 { return plotLeft + (plotRight-plotLeft)*(math.Log2(ratio)-low)/(high-low) }
	bottom := plotTop + len(bars)*barPitch

	var svg strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	add(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" width="%[1]d" role="img" font-family="system-ui, sans-serif" font-size="13" fill="%[3]s">`,
		chartWidth, bottom+12, ink)
	add(`<title>Custody's rate over that of each baseline</title>`)
	add(`<text x="8" y="20" font-size="15" font-weight="600">Custody's rate over that of each baseline</text>`)
	add(`<text x="%d" y="20" text-anchor="end">Logarithmic scale. A tick marks the floor.</text>`, chartWidth-8)
	for power := low; power <= high; power++ {
		ratio, opacity := math.Exp2(power), 0.25
		if power == 0 {
			opacity = 1
		}
		add(`<path d="M%.1f %dV%d" stroke="%s" stroke-opacity="%g"/>`, x(ratio), plotTop-6, bottom, ink, opacity)
		add(`<text x="%.1f" y="%d" text-anchor="middle">%.3g×</text>`, x(ratio), plotTop-12, ratio)
	}
	for i, b := range bars {
		y, color := plotTop+i*barPitch, ahead
		if b.ratio < 1 {
			color = behind
		}
		add(`<text x="8" y="%d" font-weight="600">%s</text><text x="140" y="%[1]d">%[3]s</text>`, y+12, html.EscapeString(b.row), html.EscapeString(b.against))
		add(`<rect x="%.1f" y="%d" width="%.1f" height="13" fill="%s"/>`, min(x(1), x(b.ratio)), y+1, math.Abs(x(b.ratio)-x(1)), color)
		if b.floor > 0 {
			add(`<path d="M%.1f %dv19" stroke="%s" stroke-width="3"/>`, x(b.floor), y-2, ink)
		}
		add(`<text x="%d" y="%d" text-anchor="end">%s</text>`, chartWidth-8, y+12, times(b.ratio))
	}
	add(`</svg>`)
	return os.WriteFile(path, []byte(svg.String()), 0o644)
}
