package main

import (
	"fmt"
	"log"
	"slices"
	"strings"
)

// table has samples by row and column, both in the order in which they first came.
type table struct {
	rows, columns []string
	samples       map[[2]string][]float64
}

// column returns the function that adds a sample to it.
func (t *table) column(name string) func(row string, value float64) {
	if t.samples == nil {
		t.samples = map[[2]string][]float64{}
	}
	if !slices.Contains(t.columns, name) {
		t.columns = append(t.columns, name)
	}
	return func(row string, value float64) {
		log.Printf("%s: %s: %s", name, row, figure(value))
		if !slices.Contains(t.rows, row) {
			t.rows = append(t.rows, row)
		}
		t.samples[[2]string{row, name}] = append(t.samples[[2]string{row, name}], value)
	}
}

func figure(value float64) string {
	if value >= 1000 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

// String gives each cell's median.
func (t *table) String() string {
	if len(t.rows) == 0 {
		return ""
	}
	lines := []string{"| | " + strings.Join(t.columns, " | "), "|---" + strings.Repeat("|---", len(t.columns))}
	for _, row := range t.rows {
		line := "| " + row
		for _, column := range t.columns {
			cell := "-"
			if samples := slices.Sorted(slices.Values(t.samples[[2]string{row, column}])); len(samples) > 0 {
				cell = figure(samples[len(samples)/2])
			}
			line += " | " + cell
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " |\n") + " |\n"
}
