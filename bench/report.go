package main

import (
	"fmt"
	"runtime"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// report returns the outcomes as Markdown.
func report(l *lab, outcomes []outcome) string {
	var rates, findings strings.Builder
	for _, o := range outcomes {
		work := fmt.Sprintf("%s (`%s`)", o.title, o.name)
		for i, r := range o.results {
			cells := []string{work, o.sides()[i].name, grouped(r.rate) + " " + o.unit, brief(r.p50), brief(r.p99), brief(r.max), "", "", "", "", ""}
			if r.pool > 0 {
				cells[1] += fmt.Sprintf(" (pool of %d)", r.pool)
			}
			if r.wal > 0 {
				cells[6] = grouped(r.wal)
			}
			if r.cpu.database > 0 {
				cells[7] = brief(r.cpu.own) + " + " + brief(r.cpu.database)
			}
			if b := i - 1; b >= 0 {
				cells[0] = ""
				cells[8], cells[9], cells[10] = times(o.ratio(b)), o.verdict(b, o.baselines[b].floor), o.verdict(b, o.baselines[b].goal)
				if o.byLatency {
					cells[8] = "p99 is " + cells[8] + " its p50"
				}
			}
			line(&rates, cells...)
		}
		for _, f := range o.findings {
			if f.limit != "" {
				f.limit += ": " + met(f.met)
			}
			line(&findings, work, f.what, f.measured, f.limit)
			work = ""
		}
	}

	text := fmt.Sprintf("%s on %s/%s, %d cores shared with PostgreSQL %s. The median of %d rounds of %v, at %s of full size.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), l.admin.PgConn().ParameterStatus("server_version"),
		l.rounds, l.duration, percent(l.size))
	if rates.Len() > 0 {
		text += "\n| Work | Side | A second | p50 | p99 | Max | WAL bytes each | CPU each, Go + PostgreSQL | Custody's ratio | Floor | Goal |\n" +
			"|---|---|--:|--:|--:|--:|--:|--:|--:|---|---|\n" + rates.String()
	}
	if findings.Len() > 0 {
		text += "\n| Work | Figure | Measured | Limit |\n|---|---|--:|---|\n" + findings.String()
	}
	return text
}

func (o outcome) verdict(baseline int, bound float64) string {
	if bound == 0 {
		return ""
	}
	return fmt.Sprintf("%g×: %s", bound, met(o.meets(baseline, bound)))
}

func line(b *strings.Builder, cells ...string) {
	b.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}

func met(ok bool) string {
	if ok {
		return "met"
	}
	return "**missed**"
}

func times(ratio float64) string { return fmt.Sprintf("%.2f×", ratio) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func grouped(n float64) string { return english.Sprintf("%.0f", n) }

var english = message.NewPrinter(language.English)

// brief rounds to three digits.
func brief(d time.Duration) string {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}
