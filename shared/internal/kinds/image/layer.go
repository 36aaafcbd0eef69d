package image

import (
	"cmp"
	"context"
	"image"
	"image/color"
	"image/draw"
	"math"
	"slices"

	"github.com/sluiceq/sluice/shared/job"
)

// layer is a picture, a rectangle or a text.
type layer struct {
	X       int      `json:"x,omitempty" doc:"With y, the top left corner. For a text without width, where align puts each line"`
	Y       int      `json:"y,omitempty"`
	Width   int      `json:"width,omitempty" doc:"Required for a rectangle. An image's follows from height, or is its own. A text wraps at it: at spaces, if it has Korean"`
	Height  int      `json:"height,omitempty" doc:"Required for a rectangle. An image's follows from width, or is its own. A text past it ends in an ellipsis"`
	Opacity *float64 `json:"opacity,omitempty" doc:"From 0 to 1, which is the default"`

	Image   string `json:"image,omitempty" doc:"A source. A layer has one of image, rectangle and text"`
	Fit     fit    `json:"fit,omitempty" doc:"As for a thumbnail, and contain by default. A picture that does not fill its box is centred"`
	Enlarge *bool  `json:"enlarge,omitempty" doc:"false leaves a smaller picture at its own size"`

	Rectangle cssColor `json:"rectangle,omitempty" doc:"Its colour"`
	Radius    int      `json:"radius,omitempty" doc:"Of a rectangle's corners"`

	// Text may be empty, as a template's optional line is.
	Text       *string           `json:"text,omitempty" doc:"Up to 2,000 characters, which may include line breaks"`
	Size       int               `json:"size,omitempty" doc:"In pixels, up to 1,000. Required for a text"`
	MinSize    int               `json:"min_size,omitempty" doc:"The text shrinks as far as this, until it fits with no word split. It needs width, and height or max_lines"`
	MaxLines   int               `json:"max_lines,omitempty" doc:"A longer text ends in an ellipsis"`
	Color      cssColor          `json:"color,omitempty" doc:"Of a text; black by default"`
	Font       string            `json:"font,omitempty" doc:"An installed family's English name, or the source of a .ttf or .otf file. A job may have 4 such files, of 32 MiB each"`
	Bold       bool              `json:"bold,omitempty" doc:"Uses the family's bold face, if it has one"`
	Align      alignment         `json:"align,omitempty" doc:"Within width; left by default"`
	VAlign     verticalAlignment `json:"valign,omitempty" doc:"Within height; top by default"`
	LineHeight float32           `json:"line_height,omitempty" doc:"A multiple of size, from 0.5 to 5. 1.25 by default"`
}

func (l layer) frame() frame { return frame{l.Width, l.Height, l.Fit, l.Enlarge} }

func (l layer) opacity() float64 { return *cmp.Or(l.Opacity, new(1.0)) }

func (l layer) fade(alpha uint8) uint8 { return uint8(math.Round(float64(alpha) * l.opacity())) }

func (l layer) ink(written cssColor) color.NRGBA {
	ink := written.or("black")
	ink.A = l.fade(ink.A)
	return ink
}

// givenField says whether a layer has a field.
type givenField struct {
	name  string
	given bool
}

func (f givenField) isGiven() bool { return f.given }

// ownFields lists those of each sort of layer. The first makes it that sort.
func (l layer) ownFields() [][]givenField {
	return [][]givenField{
		{{"image", l.Image != ""}, {"fit", l.Fit != ""}, {"enlarge", l.Enlarge != nil}},
		{{"rectangle", l.Rectangle != ""}, {"radius", l.Radius != 0}},
		{
			{"text", l.Text != nil}, {"size", l.Size != 0}, {"min_size", l.MinSize != 0}, {"max_lines", l.MaxLines != 0}, {"color", l.Color != ""},
			{"font", l.Font != ""}, {"bold", l.Bold}, {"align", l.Align != ""}, {"valign", l.VAlign != ""}, {"line_height", l.LineHeight != 0},
		},
	}
}

func (l layer) validate(field string) error {
	others := slices.DeleteFunc(l.ownFields(), func(sort []givenField) bool { return sort[0].given })
	switch {
	case len(others) != len(l.ownFields())-1:
		return job.Invalid(field, "must have one of image, rectangle and text")
	case l.X < -maxSide || l.X > maxSide:
		return job.Invalid(field+".x", "must be from %d to %d", -maxSide, maxSide)
	case l.Y < -maxSide || l.Y > maxSide:
		return job.Invalid(field+".y", "must be from %d to %d", -maxSide, maxSide)
	case l.opacity() < 0 || l.opacity() > 1:
		return job.Invalid(field+".opacity", "must be from 0 to 1")
	}
	for _, sort := range others {
		if i := slices.IndexFunc(sort, givenField.isGiven); i >= 0 {
			return job.Invalid(field+"."+sort[i].name, "is for %s layers only", sort[0].name)
		}
	}
	switch err := l.frame().validate(field + "."); {
	case err != nil || l.Image != "":
		return err
	case l.Text != nil:
		return l.validateText(field)
	}
	return l.validateRectangle(field)
}

func (l layer) drawImage(ctx context.Context, run job.Run, canvas *image.RGBA) error {
	source, err := openPicture(ctx, run, l.Image)
	if err != nil {
		return err
	}
	scaled, err := l.frame().render(ctx, source)
	if err != nil {
		return err
	}
	// A picture that does not fill its box sits in the middle.
	at := image.Pt(l.X+max(0, l.Width-scaled.Rect.Dx())/2, l.Y+max(0, l.Height-scaled.Rect.Dy())/2)
	var veil image.Image
	if l.opacity() < 1 {
		veil = image.NewUniform(color.Alpha{l.fade(255)})
	}
	draw.DrawMask(canvas, scaled.Rect.Add(at), scaled, image.Point{}, veil, image.Point{}, draw.Over)
	return nil
}
