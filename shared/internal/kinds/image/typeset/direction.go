package typeset

import (
	"regexp"
	"slices"
	"sync"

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
	lastLetter := classes.L
	for i := range runs.NumRuns() {
		run := runs.Run(i)
		for at := run.Start; at < run.End; at++ {
			levels[at] = run.Level
		}
		// A run has one direction, and the level of its first character. But in a line that runs left to right, numbers lie deeper.
		if base == bidi.LeftToRight && (run.Level == 0 || run.Level == 2 && !isStrong(paragraph[run.Start])) {
			deepenNumbers(paragraph[run.Start:run.End], levels[run.Start:run.End], lastLetter)
		}
		for _, char := range paragraph[run.Start:run.End] {
			if isStrong(char) {
				lastLetter = classOf(char)
			}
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

// number matches a run of digits, with the separators and signs that belong to it, in a text that is spelled by class.
var number = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$*0(?:[,+]?0|\$+0)*\$*|a(?:,?a)*`) })

// deepenNumbers takes those that follow a right-to-left letter, and those in Arabic digits. After an Arabic letter all count as such.
func deepenNumbers(run []rune, levels []bidi.Level, lastLetter classes.Class) {
	spelled := make([]byte, len(run))
	digits := map[classes.Class]byte{classes.R: '0', classes.AL: 'a'}
	letters := map[classes.Class]byte{classes.AN: 'a', classes.ET: '$', classes.CS: ',', classes.ES: '+'}
	for at, char := range run {
		if isStrong(char) {
			lastLetter = classes.L
		}
		letters[classes.EN] = digits[lastLetter]
		spelled[at] = letters[classOf(char)]
	}
	clear(levels)
	for _, span := range number().FindAllIndex(spelled, -1) {
		for at := span[0]; at < span[1]; at++ {
			levels[at] = 2
		}
	}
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
		start := 0
		for end := range len(line) + 1 {
			if end == len(line) || levels[line[end].Runes.Offset] < level {
				slices.Reverse(line[start:end])
				start = end + 1
			}
		}
	}
}
