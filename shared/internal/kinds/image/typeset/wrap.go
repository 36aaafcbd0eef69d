package typeset

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-text/typesetting/segmenter"
	"github.com/go-text/typesetting/shaping"
	"golang.org/x/image/math/fixed"
	"golang.org/x/text/unicode/norm"
)

const wordJoiner, zeroWidthSpace = '\u2060', '\u200b'

// line is a shaped part of a paragraph.
type line struct {
	runs      shaping.Line
	paragraph []rune
}

func (l line) length() (length float32) {
	for _, run := range l.runs {
		length += pixels(run.Advance)
	}
	return length
}

// end is where the paragraph goes on.
func (l line) end() (end int) {
	for _, run := range l.runs {
		end = max(end, run.Runes.Offset+run.Runes.Count)
	}
	return end
}

// paragraphs composes the text first: macOS hands over Korean as separate
// jamo, and fonts map whole syllables.
func paragraphs(content string) [][]rune {
	plain := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u2028", "\n", "\u2029", "\n", "\t", "    ")
	var all [][]rune
	for paragraph := range strings.SplitSeq(plain.Replace(norm.NFC.String(strings.TrimRightFunc(content, unicode.IsSpace))), "\n") {
		all = append(all, joinKoreanWords([]rune(strings.TrimRightFunc(paragraph, unicode.IsSpace))))
	}
	return all
}

// pieces cuts a paragraph wherever Unicode lets a line end.
func pieces(paragraph []rune) (all []segmenter.Line) {
	var cutter segmenter.Segmenter
	cutter.Init(paragraph)
	for next := cutter.LineIterator(); next.Next(); {
		all = append(all, next.Line())
	}
	return all
}

// joinKoreanWords makes Korean wrap at spaces, as it does on posters. Unicode's own rule
// allows a break after any syllable, bracket or sign. Chinese and Japanese have no spaces to wrap at.
func joinKoreanWords(paragraph []rune) (joined []rune) {
	if !slices.ContainsFunc(paragraph, func(char rune) bool { return unicode.Is(unicode.Hangul, char) }) {
		return paragraph
	}
	unspaced := func(char rune) bool { return unicode.In(char, unicode.Han, unicode.Hiragana, unicode.Katakana) }
	for i, piece := range pieces(paragraph) {
		if i > 0 {
			last := paragraph[piece.Offset-1]
			if !unicode.IsSpace(last) && last != zeroWidthSpace && (!unspaced(last) || !unspaced(piece.Text[0])) {
				joined = append(joined, wordJoiner)
			}
		}
		joined = append(joined, piece.Text...)
	}
	return joined
}

func wrap(paragraph []rune, fonts *fallback, text Text) (lines []line) {
	if len(paragraph) == 0 {
		return []line{{}}
	}
	var (
		splitter shaping.Segmenter
		wrapper  shaping.LineWrapper
		runs     []shaping.Output
	)
	direction, levels := levelsOf(paragraph)
	whole := shaping.Input{Text: paragraph, RunEnd: len(paragraph), Direction: direction, Size: fixed.I(text.Size)}
	for _, part := range splitter.Split(whole, fonts) {
		if part.Face == nil { // a part that is all spaces
			part.Face = fonts.ResolveFace(' ')
		}
		for _, piece := range splitByLevel(part, levels) {
			runs = append(runs, fonts.shaper.Shape(piece))
		}
	}
	const unlimited = 1 << 24
	wrapped, _ := wrapper.WrapParagraph(shaping.WrapConfig{Direction: whole.Direction}, cmp.Or(text.Width, unlimited), paragraph, shaping.NewSliceIterator(runs))
	for _, runs := range wrapped {
		orderForDisplay(runs, levels)
		lines = append(lines, line{runs, paragraph})
	}
	return lines
}
