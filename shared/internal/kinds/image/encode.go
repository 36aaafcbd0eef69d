package image

import (
	"bytes"
	"cmp"
	"context"
	"image"
	"image/draw"
	"image/jpeg"
	"image/png"
	"io"
	"strings"

	"github.com/gen2brain/webp"

	"github.com/sluiceq/sluice/shared/job"
)

type format string

const (
	formatJPEG format = "jpeg"
	formatPNG  format = "png"
	formatWebP format = "webp"

	jpegQuality, webpQuality = 88, 80
	// maxWebPPixels holds a phone's photo. The encoder's memory grows in copies, and the largest canvas would not fit a worker.
	maxWebPPixels = 12_500_000
)

func (format) Choices() []string { return []string{"jpeg", "png", "webp"} }

// normal accepts the spellings of file name extensions too.
func (f format) normal() format {
	lower := format(strings.ToLower(string(f)))
	if lower == "jpg" {
		return formatJPEG
	}
	return lower
}

// encoding is how a picture becomes a file.
type encoding struct {
	Format  format `json:"format,omitempty" doc:"By default png, or jpeg for a thumbnail of a JPEG or HEIC. In a jpeg, transparency becomes white. webp is lossy"`
	Quality *int   `json:"quality,omitempty" doc:"From 1 to 100. By default 88 for jpeg, and 80 for webp"`
}

// validate takes the format that there is by default, if that is known.
func (e encoding) validate(usual format) error {
	switch {
	case e.Quality == nil:
	case *e.Quality < 1 || *e.Quality > 100:
		return job.Invalid("quality", "must be from 1 to 100")
	case cmp.Or(e.Format.normal(), usual) == formatPNG:
		return job.Invalid("quality", "does not apply to a png: set format to jpeg or webp")
	}
	return checkChoice("format", e.Format.normal())
}

func (e encoding) qualityOr(usual int) int { return *cmp.Or(e.Quality, &usual) }

func (e encoding) save(ctx context.Context, run job.Run, made *image.RGBA, usual format) (output, error) {
	var file bytes.Buffer
	var err error
	as := cmp.Or(e.Format.normal(), usual)
	switch as {
	case formatJPEG:
		err = jpeg.Encode(&file, onWhite(made), &jpeg.Options{Quality: e.qualityOr(jpegQuality)})
	case formatWebP:
		err = encodeWebP(&file, made, e.qualityOr(webpQuality))
	default:
		err = png.Encode(&file, made)
	}
	if err != nil {
		return output{}, err
	}
	saved, err := run.Save(ctx, "image/"+string(as), bytes.NewReader(file.Bytes()))
	return output{saved, made.Rect.Dx(), made.Rect.Dy()}, err
}

func onWhite(made *image.RGBA) *image.RGBA {
	if made.Opaque() {
		return made
	}
	paper := image.NewRGBA(made.Rect)
	draw.Draw(paper, paper.Rect, image.White, image.Point{}, draw.Src)
	draw.Draw(paper, paper.Rect, made, image.Point{}, draw.Over)
	return paper
}

func encodeWebP(file io.Writer, made *image.RGBA, quality int) error {
	if size := made.Rect.Size(); size.X*size.Y > maxWebPPixels {
		return job.Permanent(job.Errorf("image_too_large", "%d×%d is over the limit of %.1f megapixels for a webp", size.X, size.Y, maxWebPPixels/1e6))
	}
	return webp.Encode(file, unpremultiplied(made), webp.Options{Quality: quality, Method: webp.DefaultMethod})
}

// unpremultiplied is for the WebP encoder, which takes an RGBA's bytes as they are and so darkens what is translucent.
func unpremultiplied(made *image.RGBA) image.Image {
	if made.Opaque() {
		return made
	}
	plain := image.NewNRGBA(made.Rect)
	draw.Draw(plain, plain.Rect, made, image.Point{}, draw.Src)
	return plain
}
