// Package typeset draws wrapped, shaped text, taking each character from the
// first font that has it.
package typeset

import (
	"context"
	"image"
	"image/color"
	"image/draw"
	"math"

	"github.com/go-text/typesetting/font"
	"golang.org/x/image/math/fixed"
)

// Text is a block of text in one style. Lengths are in pixels.
type Text struct {
	Content string
	// Font is a family, or a name given to Fonts.Add. It may be empty.
	Font string
	Bold bool
	Size int
	// MinSize, unless it is zero, is how far Size may shrink for the text to fit.
	MinSize int
	Color   color.Color
	// At is the top left corner of the block.
	At image.Point
	// Width is where lines wrap. At zero they do not, and align on At.X.
	Width int
	// Height and MaxLines, unless they are zero, cut a longer text off with an ellipsis.
	Height, MaxLines int
	// Align is the share of a line's spare room that goes to its left, and VAlign that of Height which goes above.
	Align, VAlign float32
	// LineHeight is a multiple of Size.
	LineHeight float32
}

func (t Text) leading() float32 { return float32(t.Size) * t.LineHeight }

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
	lines, err := layOut(ctx, fonts, &text)
	if err != nil {
		return err
	}
	ink := newStencil(canvas.Rect)
	// A fixed baseline keeps a line in place whichever fonts it falls back on.
	const baselineBelowMiddle = 0.35
	spare := float32(text.Height) - float32(len(lines))*text.leading()
	baseline := float32(text.At.Y) + text.VAlign*spare + text.leading()/2 + baselineBelowMiddle*float32(text.Size)
	for _, line := range lines {
		if err := ink.line(ctx, line, text, float32(math.Round(float64(baseline)))); err != nil {
			return err
		}
		baseline += text.leading()
	}
	draw.DrawMask(canvas, ink.used, image.NewUniform(text.Color), image.Point{}, ink.mask, ink.used.Min, draw.Over)
	return nil
}

func (s *stencil) line(ctx context.Context, line line, text Text, baseline float32) error {
	pen := float32(text.At.X) + text.Align*(float32(text.Width)-line.length())
	for _, run := range line.runs {
		for _, glyph := range run.Glyphs {
			if err := ctx.Err(); err != nil {
				return err
			}
			if char := line.paragraph[glyph.TextIndex()]; glyph.GlyphID == 0 && !invisible(char) {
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
