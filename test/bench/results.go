package main

import (
	"cmp"
	"encoding/json"
	"os"
	"slices"
)

// figure is a measured value.
type figure struct {
	Value float64 `json:"value"`
	// Over says that the wait ran out, so the true value is higher.
	Over bool `json:"over,omitempty"`
}

type sample struct {
	Row     string `json:"row"`
	Subject string `json:"subject"`
	Run     int    `json:"run"`
	Unit    unit   `json:"unit"`
	figure
}

type results []sample

// summary returns the median of a subject's samples of a row, and how many runs they come from.
func (r results) summary(row, subject string) (middle figure, runs int) {
	var figures []figure
	seen := map[int]bool{}
	for _, s := range r {
		if s.Row == row && s.Subject == subject {
			figures, seen[s.Run] = append(figures, s.figure), true
		}
	}
	if len(figures) == 0 {
		return figure{}, 0
	}
	return median(figures), len(seen)
}

// median is Over if any figure in the lower half is, since that one may belong in the upper.
func median(figures []figure) figure {
	sorted := slices.SortedFunc(slices.Values(figures), func(a, b figure) int { return cmp.Compare(a.Value, b.Value) })
	low, high := (len(sorted)-1)/2, len(sorted)/2
	return figure{
		Value: (sorted[low].Value + sorted[high].Value) / 2,
		Over:  slices.ContainsFunc(sorted[:high+1], func(f figure) bool { return f.Over }),
	}
}

// save writes the samples to path, unless that is empty.
func (r results) save(path string) error {
	if path == "" {
		return nil
	}
	text, err := json.MarshalIndent(append(results{}, r...), "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
