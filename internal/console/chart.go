package console

import (
	"fmt"
	"math"
	"time"
)

// chart is a series drawn in a box of 100 by 100, which the page stretches.
type chart struct {
	Name, Title, Unit, Note string
	Now, Top                string // the latest value, and the one at the top of the box
	Line, Area              string // SVG paths
}

// draw plots the window before now. It breaks the line where points lie more than gap apart.
func (c chart) draw(s series, now time.Time, gap time.Duration) chart {
	s = s.since(now.Add(-window))
	highest := 1.0
	for _, p := range s {
		highest = max(highest, p.value)
	}
	top := roundUp(highest)
	c.Now, c.Top = "–", figure(top)
	for i, p := range s {
		x, y := 100-100*now.Sub(p.at).Seconds()/window.Seconds(), 100-100*p.value/top
		if i == 0 || p.at.Sub(s[i-1].at) > gap {
			c.Line += fmt.Sprintf("M%.2f %.1f", x, y)
			c.Area += fmt.Sprintf("M%.2f 100", x)
		}
		to := fmt.Sprintf("L%.2f %.1f", x, y)
		c.Line, c.Area = c.Line+to, c.Area+to
		if i == len(s)-1 || s[i+1].at.Sub(p.at) > gap {
			c.Area += "V100Z"
		}
	}
	if p := last(s); now.Sub(p.at) <= gap {
		c.Now = figure(p.value)
	}
	return c
}

// roundUp returns the least number with one significant digit that is not below v, which is at least 1.
func roundUp(v float64) float64 {
	step := math.Pow(10, math.Floor(math.Log10(v)))
	return step * math.Ceil(v/step)
}

func figure(v float64) string {
	if v < 100 && v != math.Trunc(v) {
		return fmt.Sprintf("%.1f", v)
	}
	return count(int64(math.Round(v)))
}
