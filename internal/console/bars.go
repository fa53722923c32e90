package console

import (
	"fmt"
	"math/big"
	"time"
)

// axis is a span of time in equal periods.
type axis struct {
	Start, End time.Time // End is that of the last period, which may not have come yet
	Period     time.Duration
}

// x returns where a time lies, from 0 to 100.
func (a axis) x(t time.Time) float64 {
	return min(max(100*t.Sub(a.Start).Seconds()/a.End.Sub(a.Start).Seconds(), 0), 100)
}

// amount is a part of a period's bar. It stands on the zero line if it is positive, and otherwise hangs from it.
type amount struct {
	start time.Time
	value float64
	tone  int
	title string
}

// bars is a bar chart in a box of 100 by 100, which the page stretches.
type bars struct {
	axis
	Label       string
	Top, Bottom string
	Zero        string // the height of the zero line
	Unknown     string // the width, from the left, of which the chart knows nothing
	Bars        []bar
}

type bar struct {
	X, Y, Width, Height string
	Tone                int
	Title               string
}

// draw stacks the amounts of each period in their order. Nothing is known of the time before known.
func (a axis) draw(label string, amounts []amount, known time.Time) bars {
	type stack struct {
		start int64
		down  bool
	}
	heights, ends := map[stack]float64{}, make([]float64, len(amounts))
	var top, bottom float64
	for i, m := range amounts {
		s := stack{m.start.Unix(), m.value < 0}
		heights[s] += m.value
		ends[i], top, bottom = heights[s], max(top, heights[s]), max(bottom, -heights[s])
	}
	if bottom > 0 {
		bottom = roundUp(bottom)
	}
	if top > 0 || bottom == 0 {
		top = roundUp(max(top, 1))
	}
	at := func(v float64) string { return fmt.Sprintf("%.2f", v) }
	y := func(v float64) float64 { return 100 * (top - v) / (top + bottom) }
	b := bars{axis: a, Label: label, Top: rounded(top), Bottom: rounded(-bottom), Zero: at(y(0)), Unknown: at(a.x(known))}
	const filled = 0.8 // of a period's width
	width := a.x(a.Start.Add(a.Period))
	for i, m := range amounts {
		from, to := y(ends[i]-m.value), y(ends[i])
		b.Bars = append(b.Bars, bar{at(a.x(m.start) + width*(1-filled)/2), at(min(from, to)), at(width * filled), at(max(from-to, to-from)), m.tone, m.title})
	}
	return b
}

// rounded shows a number that has one significant digit.
func rounded(v float64) string {
	if v >= 1e15 || v <= -1e15 {
		return fmt.Sprintf("%.0e", v)
	}
	return total(big.NewInt(int64(v)))
}

// total is count for a sum of any size.
func total(n *big.Int) string {
	digits := new(big.Int).Abs(n).String()
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if n.Sign() < 0 {
		return "−" + digits
	}
	return digits
}

// signed shows a gain or a loss.
func signed(n int64) string {
	if n > 0 {
		return "+" + count(n)
	}
	return total(big.NewInt(n))
}
