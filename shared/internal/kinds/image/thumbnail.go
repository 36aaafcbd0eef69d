package image

import (
	"cmp"
	"context"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

type thumbnailInput struct {
	Image   string `json:"image" doc:"A source"`
	Width   int    `json:"width" doc:"In pixels"`
	Height  int    `json:"height,omitempty" doc:"By default from the picture's proportions"`
	Fit     fit    `json:"fit,omitempty" doc:"contain, the default, shows the whole picture, so one side may be shorter. cover fills the size and crops around the centre. stretch distorts"`
	Enlarge *bool  `json:"enlarge,omitempty" doc:"false never scales a picture up. The size then shrinks, in its own proportions for cover and stretch"`
	encoding
}

// Thumbnail returns the kind image.thumbnail, which scales one picture.
func Thumbnail() job.Definition {
	return job.Kind[thumbnailInput, output]{
		Name:        "image.thumbnail",
		Timeout:     2 * time.Minute,
		MaxAttempts: maxAttempts,
		Backoff:     backoff,
		CPUBound:    true,
		Validate:    thumbnailInput.validate,
		Sources:     func(in thumbnailInput) []job.Source { return []job.Source{{Field: "image", URL: in.Image}} },
		Run:         thumbnail,
	}
}

func (in thumbnailInput) frame() frame { return frame{in.Width, in.Height, in.Fit, in.Enlarge} }

func (in thumbnailInput) validate() error {
	switch {
	case in.Image == "":
		return job.Invalid("image", "is required")
	case in.Width == 0:
		return job.Invalid("width", "is required, from 1 to %d", maxSide)
	}
	return cmp.Or(in.frame().validate(""), in.encoding.validate(""))
}

func thumbnail(ctx context.Context, run job.Run, in thumbnailInput) (output, error) {
	source, err := openPicture(ctx, run, in.Image)
	if err != nil {
		return output{}, blame("image", err)
	}
	made, err := in.frame().render(ctx, source)
	if err != nil {
		return output{}, blame("image", err)
	}
	usual := formatPNG
	if source.IsPhoto() {
		usual = formatJPEG
	}
	return in.save(ctx, run, made, usual)
}
