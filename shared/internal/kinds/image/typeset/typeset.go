// Package typeset draws wrapped, shaped text, taking each character from the
// first font that has it.
package typeset

import (
	"cmp"
	"context"
	"image"
	"image/color"
	"image/draw"
	"math"
	"strings"
	"unicode"

	"github.com/go-text/typesetting/font"
	"github.com/go-text/typesetting/shaping"
	"golang.org/x/image/math/fixed"
	"golang.org/x/text/unicode/norm"
)

// Text is a block of text in one style. Lengths are in pixels.
type Text struct {
	Content string
	// Font is a family, or a name given to Fonts.Add. It may be empty.
	Font  string
	Bold  bool
	Size  int
	Color color.Color
	// At is the top left corner of the block.
	At image.Point
	// Width is where lines wrap. At zero they do not, and align on At.X.
	Width int
	// Align is the share of a line's spare room that goes to its left.
	Align float32
	// LineHeight is a multiple of Size.
	LineHeight float32
}

// Draw draws text over canvas. Its errors are permanent, unless ctx has ended.
func (f *Fonts) Draw(ctx context.Context, canvas *image.RGBA, text Text) (err error) {
	defer func() {
		// The font parser leaves some of its checks to the runtime.
		if cause := recover(); cause != nil {
			err = refuse("invalid_font", "a font is damaged: %v", cause)
		}
	}()
	fonts, err := f.fallbackFor(text.Font, text.Bold)
	if err != nil {
		return err
	}
	ink := newStencil(canvas.Rect)
	size, leading := float32(text.Size), float32(text.Size)*text.LineHeight
	// A fixed baseline keeps a line in place whichever fonts it falls back on.
	const baselineBelowMiddle = 0.35
	baseline := float32(text.At.Y) + leading/2 + baselineBelowMiddle*size
	for _, paragraph := range paragraphs(text.Content) {
		if err := fonts.check(paragraph); err != nil {
			return err
		}
		for _, line := range wrap(paragraph, fonts, text) {
			if err := ink.line(ctx, line, paragraph, text, float32(math.Round(float64(baseline)))); err != nil {
				return err
			}
			baseline += leading
		}
	}
	draw.DrawMask(canvas, ink.used, image.NewUniform(text.Color), image.Point{}, ink.mask, ink.used.Min, draw.Over)
	return nil
}

// paragraphs composes the text first: macOS hands over Korean as separate
// jamo, and fonts map whole syllables.
func paragraphs(content string) [][]rune {
	plain := strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u2028", "\n", "\u2029", "\n", "\t", "    ")
	var all [][]rune
	for paragraph := range strings.SplitSeq(plain.Replace(norm.NFC.String(content)), "\n") {
		all = append(all, joinKoreanWords(strings.TrimRightFunc(paragraph, unicode.IsSpace)))
	}
	return all
}

// joinKoreanWords makes Korean wrap at spaces, as it does on posters. Unicode's
// own rule allows a break after any syllable.
func joinKoreanWords(paragraph string) []rune {
	const wordJoiner = '\u2060'
	inWord := func(char rune) bool { return unicode.IsLetter(char) || unicode.IsDigit(char) }
	var joined []rune
	var previous rune
	for _, char := range paragraph {
		if inWord(previous) && inWord(char) && (unicode.Is(unicode.Hangul, previous) || unicode.Is(unicode.Hangul, char)) {
			joined = append(joined, wordJoiner)
		}
		joined, previous = append(joined, char), char
	}
	return joined
}

func wrap(paragraph []rune, fonts *fallback, text Text) []shaping.Line {
	if len(paragraph) == 0 {
		return []shaping.Line{nil}
	}
	var (
		segmenter shaping.Segmenter
		shaper    shaping.HarfbuzzShaper
		wrapper   shaping.LineWrapper
		runs      []shaping.Output
	)
	direction, levels := levelsOf(paragraph)
	whole := shaping.Input{Text: paragraph, RunEnd: len(paragraph), Direction: direction, Size: fixed.I(text.Size)}
	for _, part := range segmenter.Split(whole, fonts) {
		if part.Face == nil { // a part that is all spaces
			part.Face = fonts.ResolveFace(' ')
		}
		for _, piece := range splitByLevel(part, levels) {
			runs = append(runs, shaper.Shape(piece))
		}
	}
	const unlimited = 1 << 24
	lines, _ := wrapper.WrapParagraph(shaping.WrapConfig{Direction: whole.Direction}, cmp.Or(text.Width, unlimited), paragraph, shaping.NewSliceIterator(runs))
	for _, line := range lines {
		orderForDisplay(line, levels)
	}
	return lines
}

func (s *stencil) line(ctx context.Context, line shaping.Line, paragraph []rune, text Text, baseline float32) error {
	var length fixed.Int26_6
	for _, run := range line {
		length += run.Advance
	}
	pen := float32(text.At.X) + text.Align*(float32(text.Width)-pixels(length))
	for _, run := range line {
		for _, glyph := range run.Glyphs {
			if err := ctx.Err(); err != nil {
				return err
			}
			if char := paragraph[glyph.TextIndex()]; glyph.GlyphID == 0 && !invisible(char) {
				return missingGlyph(char)
			}
			if glyph.GlyphID != 0 && glyph.GlyphID != font.EmptyGlyph {
				err := s.glyph(run.Face, glyph.GlyphID, float32(text.Size), pen+pixels(glyph.XOffset), baseline-pixels(glyph.YOffset))
				if err != nil {
					return err
				}
			}
			pen += pixels(glyph.Advance)
		}
	}
	return nil
}

func pixels(length fixed.Int26_6) float32 { return float32(length) / 64 }
