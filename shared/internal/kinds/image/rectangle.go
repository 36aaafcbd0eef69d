package image

import (
	"image"
	"image/color"
	"image/draw"
	"math"

	"github.com/sluiceq/sluice/shared/job"
)

func (l layer) validateRectangle(field string) error {
	switch {
	case l.Width == 0:
		return job.Invalid(field+".width", "is required for a rectangle")
	case l.Height == 0:
		return job.Invalid(field+".height", "is required for a rectangle")
	case l.Radius < 0:
		return job.Invalid(field+".radius", "must not be negative")
	}
	return l.Rectangle.validate(field + ".rectangle")
}

func (l layer) drawRectangle(canvas *image.RGBA) {
	box := image.Rect(l.X, l.Y, l.X+l.Width, l.Y+l.Height)
	shown := box.Intersect(canvas.Rect)
	var corners image.Image
	if l.Radius > 0 {
		corners = rounded(box, shown, min(float64(l.Radius), float64(min(l.Width, l.Height))/2))
	}
	draw.DrawMask(canvas, shown, image.NewUniform(l.ink(l.Rectangle)), image.Point{}, corners, shown.Min, draw.Over)
}

// rounded gives how much of each shown pixel a box with round corners covers.
func rounded(box, shown image.Rectangle, radius float64) *image.Alpha {
	intoCorner := func(at, from, to int) float64 { return max(0, radius-float64(min(at-from, to-1-at))-0.5) }
	mask := image.NewAlpha(shown)
	for y := shown.Min.Y; y < shown.Max.Y; y++ {
		for x := shown.Min.X; x < shown.Max.X; x++ {
			outside := math.Hypot(intoCorner(x, box.Min.X, box.Max.X), intoCorner(y, box.Min.Y, box.Max.Y)) - radius
			mask.SetAlpha(x, y, color.Alpha{uint8(math.Round(255 * min(max(0.5-outside, 0), 1)))})
		}
	}
	return mask
}
