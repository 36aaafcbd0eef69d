package image

import (
	"cmp"
	"context"
	"image"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluiceq/sluice/shared/internal/kinds/image/typeset"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxTextLength     = 2000
	maxTextSize       = 1000
	maxFamilyLength   = 100
	maxFontBytes      = 32 << 20
	defaultLineHeight = 1.25
)

type (
	alignment         string
	verticalAlignment string
)

func (alignment) Choices() []string         { return []string{"left", "center", "right"} }
func (verticalAlignment) Choices() []string { return []string{"top", "middle", "bottom"} }

// shareBefore gives how much of the spare room an alignment puts before the text.
func shareBefore[C choice](aligned C) float32 {
	return float32(max(slices.Index(aligned.Choices(), string(aligned)), 0)) / 2
}

// fontIsSource tells a URL from a family, whose name has no colon.
func (l layer) fontIsSource() bool { return strings.Contains(l.Font, ":") }

func (l layer) validateText(field string) error {
	switch {
	case utf8.RuneCountInString(*l.Text) > maxTextLength:
		return job.Invalid(field+".text", "must be at most %d characters", maxTextLength)
	case l.Size < 1 || l.Size > maxTextSize:
		return job.Invalid(field+".size", "is required, from 1 to %d pixels", maxTextSize)
	case l.MinSize < 0 || l.MinSize > l.Size:
		return job.Invalid(field+".min_size", "must be from 1 to size")
	case l.MinSize > 0 && (l.Width == 0 || l.Height == 0 && l.MaxLines == 0):
		return job.Invalid(field+".min_size", "needs a box to fit: give width, and height or max_lines")
	case l.MaxLines < 0:
		return job.Invalid(field+".max_lines", "must be at least 1")
	case l.VAlign != "" && l.Height == 0:
		return job.Invalid(field+".valign", "needs height")
	case l.LineHeight != 0 && (l.LineHeight < 0.5 || l.LineHeight > 5):
		return job.Invalid(field+".line_height", "must be from 0.5 to 5, as a multiple of size")
	case !l.fontIsSource() && len(l.Font) > maxFamilyLength:
		return job.Invalid(field+".font", "must be a source, or a family name of at most %d bytes", maxFamilyLength)
	}
	for _, char := range *l.Text {
		if unicode.IsControl(char) && char != '\n' && char != '\r' && char != '\t' {
			return job.Invalid(field+".text", "holds the control character %U", char)
		}
	}
	return cmp.Or(checkChoice(field+".align", l.Align), checkChoice(field+".valign", l.VAlign), l.Color.validate(field+".color"))
}

func (l layer) addFont(ctx context.Context, run job.Run, fonts *typeset.Fonts) error {
	if !l.fontIsSource() || fonts.Has(l.Font) {
		return nil
	}
	file, err := read(ctx, run, l.Font, maxFontBytes)
	if err != nil {
		return err
	}
	return fonts.Add(l.Font, file)
}

func (l layer) text() typeset.Text {
	return typeset.Text{
		Content: *l.Text, Font: l.Font, Bold: l.Bold, Size: l.Size, MinSize: l.MinSize, Color: l.ink(l.Color),
		At: image.Pt(l.X, l.Y), Width: l.Width, Height: l.Height, MaxLines: l.MaxLines,
		Align: shareBefore(l.Align), VAlign: shareBefore(l.VAlign), LineHeight: cmp.Or(l.LineHeight, defaultLineHeight),
	}
}
