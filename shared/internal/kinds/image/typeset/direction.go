package typeset

import (
	"slices"

	"github.com/go-text/typesetting/bidi"
	"github.com/go-text/typesetting/di"
	"github.com/go-text/typesetting/shaping"
	classes "golang.org/x/text/unicode/bidi"
)

// levelsOf gives a paragraph's direction, and how deep each character is in Unicode's nesting of directions.
// Odd levels run right to left. The shaper knows only that much, so it takes a number within an Arabic
// phrase for a part of the English around it.
func levelsOf(paragraph []rune) (di.Direction, []bidi.Level) {
	direction, base := di.DirectionLTR, bidi.LeftToRight
	if first := slices.IndexFunc(paragraph, isStrong); first >= 0 && classOf(paragraph[first]) != classes.L {
		direction, base = di.DirectionRTL, bidi.RightToLeft
	}
	var reader bidi.Paragraph
	runs, levels := reader.Segment(paragraph, base), make([]bidi.Level, len(paragraph))
	for i := range runs.NumRuns() {
		run := runs.Run(i)
		level := run.Level
		// A run has one direction, and its level is its first character's. A number that opens one may be deeper than the rest.
		for at := run.Start; at < run.End; at++ {
			if level == 2 && base == bidi.LeftToRight && !inNumber(paragraph[at:run.End], at > run.Start && classOf(paragraph[at-1]) == classes.EN) {
				level = 0
			}
			levels[at] = level
		}
	}
	return direction, levels
}

func classOf(char rune) classes.Class {
	properties, _ := classes.LookupRune(char)
	return properties.Class()
}

func isStrong(char rune) bool {
	return slices.Contains([]classes.Class{classes.L, classes.R, classes.AL}, classOf(char))
}

// inNumber reports whether text opens with a digit, or a sign or separator that belongs to one.
func inNumber(text []rune, afterDigit bool) bool {
	isDigit := func(at int) bool {
		return at < len(text) && (classOf(text[at]) == classes.EN || classOf(text[at]) == classes.AN)
	}
	switch classOf(text[0]) {
	case classes.ES, classes.CS:
		return isDigit(1)
	case classes.ET:
		return afterDigit || isDigit(1)
	}
	return isDigit(0) || classOf(text[0]) == classes.NSM || classOf(text[0]) == classes.BN
}

func splitByLevel(part shaping.Input, levels []bidi.Level) (pieces []shaping.Input) {
	for at := part.RunStart + 1; at < part.RunEnd; at++ {
		if levels[at] != levels[at-1] {
			piece := part
			piece.RunEnd, part.RunStart = at, at
			pieces = append(pieces, piece)
		}
	}
	return append(pieces, part)
}

// orderForDisplay is Unicode's rule L2: from the deepest level up, each stretch at that level or deeper is reversed.
func orderForDisplay(line shaping.Line, levels []bidi.Level) {
	for level := slices.Max(levels); level > 0; level-- {
		for start, end := 0, 0; start < len(line); start = end + 1 {
			for end = start; end < len(line) && levels[line[end].Runes.Offset] >= level; {
				end++
			}
			slices.Reverse(line[start:end])
		}
	}
}
