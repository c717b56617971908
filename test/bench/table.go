package main

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/spokelet/spokelet/internal/demo/sandbox"
)

type unit string

const (
	seconds   unit = "s"
	mebibytes unit = "MiB"
	count     unit = "count"
	times     unit = "x"
)

var english = message.NewPrinter(language.English)

func (u unit) format(f figure) (text string) {
	switch {
	case u == count:
		text = english.Sprintf("%.0f", f.Value)
	case u == times:
		text = threeDigits(f.Value) + "x"
	case u == seconds && f.Value < 1:
		text = threeDigits(f.Value*1000) + " ms"
	default:
		text = threeDigits(f.Value) + " " + string(u)
	}
	if f.Over {
		return "> " + text
	}
	return text
}

// threeDigits keeps three significant digits, or all that come before the point.
func threeDigits(value float64) string {
	decimals := min(max(2-math.Floor(math.Log10(value)), 0), 2)
	scale := math.Pow(10, decimals)
	return english.Sprint(math.Round(value*scale) / scale)
}

// render returns the Markdown table. It marks the figures that come from fewer runs than asked for.
func render(rows []row, subjects []string, all results, runs int) string {
	var out strings.Builder
	line := func(cells ...string) {
		for _, cell := range cells {
			fmt.Fprintf(&out, "| %s ", cmp.Or(cell, "-"))
		}
		out.WriteString("|\n")
	}
	header := slices.Concat([]string{"Measure"}, subjects, []string{"Target", "Result", "Met"})
	line(header...)
	out.WriteString(strings.Repeat("|---", len(header)) + "|\n")

	marked := false
	for _, r := range rows {
		cells := []string{r.title}
		for _, subject := range subjects {
			middle, done := all.summary(r.id, subject)
			switch {
			case done == 0:
				cells = append(cells, "")
			case done < runs:
				cells, marked = append(cells, fmt.Sprintf("%s [%d]", r.unit.format(middle), done)), true
			default:
				cells = append(cells, r.unit.format(middle))
			}
		}
		v := judge(r, all)
		line(append(cells, v.target, v.result, v.met)...)
	}

	fmt.Fprintf(&out, "\nEach figure is the median of its samples. Runs: %d", runs)
	if marked {
		out.WriteString(", or as many as in brackets")
	}
	out.WriteString(". \">\" marks a wait that ran out, and \"-\" what was not measured.\n")
	return out.String()
}

// conditions says what else a reader of the table must know.
func (o *options) conditions() string {
	processor := runtime.GOARCH
	if proc, err := procfs.NewDefaultFS(); err == nil {
		if cpus, _ := proc.CPUInfo(); len(cpus) > 0 {
			processor = cmp.Or(cpus[0].ModelName, processor)
		}
	}
	return fmt.Sprintf(
		"The agent and both control planes (Kubernetes %s) share %d cores of %s. No agent runs leader election. "+
			"The floor uses %s writes.", sandbox.DefaultVersion, runtime.NumCPU(), processor, o.floorWrites)
}
