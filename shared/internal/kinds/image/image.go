// Package image holds the kinds image.thumbnail and image.compose.
package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"image/jpeg"
	"image/png"
	"io"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/kinds/image/picture"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxImageBytes = 64 << 20
	jpegQuality   = 88
	maxAttempts   = 4
)

var backoff = handler.Linear(300*time.Millisecond, 5*time.Second)

type output struct {
	job.File
	Width  int `json:"width"`
	Height int `json:"height"`
}

type format string

const (
	formatJPEG format = "jpeg"
	formatPNG  format = "png"
)

// normal accepts the spellings of file name extensions too.
func (f format) normal() format {
	lower := format(strings.ToLower(string(f)))
	if lower == "jpg" {
		return formatJPEG
	}
	return lower
}

func (f format) validate() error {
	switch f.normal() {
	case "", formatJPEG, formatPNG:
		return nil
	}
	return job.Invalid("format", "must be jpeg or png")
}

func save(ctx context.Context, run job.Run, made *image.RGBA, as format) (output, error) {
	var file bytes.Buffer
	var err error
	if as == formatJPEG {
		err = jpeg.Encode(&file, onWhite(made), &jpeg.Options{Quality: jpegQuality})
	} else {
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

func read(ctx context.Context, run job.Run, source string, maxBytes int64) ([]byte, error) {
	content, err := run.Open(ctx, source, maxBytes)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}

func openPicture(ctx context.Context, run job.Run, source string) (*picture.Picture, error) {
	file, err := read(ctx, run, source, maxImageBytes)
	if err != nil {
		return nil, err
	}
	return picture.Open(file)
}

// blame puts the field's name in an error's message, and keeps its code and verdict.
func blame(field string, err error) error {
	if cause, ok := errors.AsType[*job.Error](err); ok {
		named := job.Errorf(cause.Code, "%s: %s", field, cause.Message)
		if verdict, ok := errors.AsType[*handler.Verdict](err); ok {
			same := *verdict
			same.Err = named
			return &same
		}
		return named
	}
	return fmt.Errorf("%s: %w", field, err)
}
