package image

import (
	"context"
	"image"
	"math"

	"github.com/sluiceq/sluice/shared/internal/kinds/image/picture"
	"github.com/sluiceq/sluice/shared/job"
)

// A thumbnail, a canvas and a scaled layer each take at most 100 MB.
const (
	maxSide   = 10_000
	maxPixels = 25_000_000
)

type fit string

const (
	fitContain fit = "contain"
	fitCover   fit = "cover"
	fitStretch fit = "stretch"
)

func (fit) Choices() []string { return []string{"contain", "cover", "stretch"} }

// frame is the box that a picture is fitted into. A side of zero follows from
// the picture's proportions.
type frame struct {
	width, height int
	fit           fit
	// enlarge is true unless it is given.
	enlarge *bool
}

// validate names fields with the given prefix.
func (f frame) validate(prefix string) error {
	switch {
	case f.width < 0 || f.width > maxSide:
		return job.Invalid(prefix+"width", "must be from 1 to %d", maxSide)
	case f.height < 0 || f.height > maxSide:
		return job.Invalid(prefix+"height", "must be from 1 to %d", maxSide)
	case f.width*f.height > maxPixels:
		return job.Invalid(prefix+"height", "%d×%d is over the limit of %d megapixels", f.width, f.height, maxPixels/1_000_000)
	}
	return checkChoice(prefix+"fit", f.fit)
}

func (f frame) sizeFor(natural image.Point) image.Point {
	box, across, down := image.Pt(f.width, f.height), float64(f.width)/float64(natural.X), float64(f.height)/float64(natural.Y)
	most := math.Inf(1)
	if f.enlarge != nil && !*f.enlarge {
		most = 1
	}
	switch {
	case f.width == 0 && f.height == 0:
		return natural
	case f.width == 0 || f.height == 0:
		return scaled(natural, min(max(across, down), most))
	case f.fit == fitCover || f.fit == fitStretch:
		// A box that is too large for the picture shrinks, and keeps its proportions.
		return scaled(box, min(1, most/max(across, down)))
	}
	return scaled(natural, min(across, down, most))
}

func scaled(size image.Point, by float64) image.Point {
	side := func(length int) int { return max(1, int(math.Round(float64(length)*by))) }
	return image.Pt(side(size.X), side(size.Y))
}

func (f frame) render(ctx context.Context, source *picture.Picture) (*image.RGBA, error) {
	size := f.sizeFor(source.Size())
	if max(size.X, size.Y) > maxSide || size.X*size.Y > maxPixels {
		return nil, job.Permanent(job.Errorf("image_too_large",
			"it would be drawn at %d×%d pixels, over the limit of %d megapixels and %d a side: give both width and height",
			size.X, size.Y, maxPixels/1_000_000, maxSide))
	}
	return source.Render(ctx, size, f.fit == fitCover)
}
