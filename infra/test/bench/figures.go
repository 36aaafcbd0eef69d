package main

import (
	"fmt"
	"slices"
	"strconv"
)

// samples are one measure's values, one for each run.
type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// String gives the median, then the lowest and the highest.
func (s samples) String() string {
	if len(s) == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s–%s)", figure(s.median()), figure(slices.Min(s)), figure(slices.Max(s)))
}

func figure(value float64) string {
	if value < 10 {
		return strconv.FormatFloat(value, 'f', 2, 64)
	}
	return strconv.FormatFloat(value, 'f', 0, 64)
}

// target gives a table's last two cells for a ratio.
type target func(ratio float64) string

func atLeast(bound float64) target {
	return func(ratio float64) string { return verdict(ratio, "≥", bound, ratio >= bound) }
}

func atMost(bound float64) target {
	return func(ratio float64) string { return verdict(ratio, "≤", bound, ratio <= bound) }
}

func verdict(ratio float64, sign string, bound float64, met bool) string {
	outcome := "**missed**"
	if met {
		outcome = "met"
	}
	return fmt.Sprintf("%.2f | %s %g: %s", ratio, sign, bound, outcome)
}
