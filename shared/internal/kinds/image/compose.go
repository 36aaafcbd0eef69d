package image

import (
	"cmp"
	"context"
	"fmt"
	"image"
	"image/draw"
	"time"

	"github.com/sluiceq/sluice/shared/internal/kinds/image/typeset"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxLayers = 64
	// maxFontSources bounds memory: a font stays parsed for the layers after it.
	maxFontSources = 4
)

type composeInput struct {
	Width      int      `json:"width" doc:"Of the canvas, in pixels"`
	Height     int      `json:"height"`
	Background cssColor `json:"background,omitempty" doc:"A colour: #rgb, #rrggbb, #rrggbbaa, a CSS name or transparent. white by default"`
	Layers     []layer  `json:"layers" doc:"Up to 64, drawn in order, the last on top. What overhangs the canvas is cut off"`
	encoding
}

// Compose returns the kind image.compose, which draws pictures, rectangles and text on a
// canvas. The fonts in fontsDir, which may be empty, come before the system's.
func Compose(fontsDir string) job.Definition {
	return composeWith(typeset.NewLibrary(fontsDir, typeset.SystemDirs()))
}

func composeWith(library *typeset.Library) job.Definition {
	return job.Kind[composeInput, output]{
		Name:        "image.compose",
		Timeout:     5 * time.Minute,
		MaxAttempts: maxAttempts,
		Backoff:     backoff,
		CPUBound:    true,
		Validate:    composeInput.validate,
		Sources:     composeInput.sources,
		Run: func(ctx context.Context, run job.Run, in composeInput) (output, error) {
			return compose(ctx, run, in, library.Fonts())
		},
	}
}

func layerField(index int) string { return fmt.Sprintf("layers[%d]", index) }

func (in composeInput) validate() error {
	switch {
	case in.Width == 0:
		return job.Invalid("width", "is required, from 1 to %d", maxSide)
	case in.Height == 0:
		return job.Invalid("height", "is required, from 1 to %d", maxSide)
	case in.Layers == nil:
		return job.Invalid("layers", "is required")
	case len(in.Layers) > maxLayers:
		return job.Invalid("layers", "must have at most %d layers", maxLayers)
	}
	canvas := frame{width: in.Width, height: in.Height}
	if err := cmp.Or(canvas.validate(""), in.Background.validate("background"), in.encoding.validate(formatPNG)); err != nil {
		return err
	}
	fontSources := map[string]bool{}
	for i, layer := range in.Layers {
		if err := layer.validate(layerField(i)); err != nil {
			return err
		}
		if layer.fontIsSource() {
			fontSources[layer.Font] = true
		}
		if len(fontSources) > maxFontSources {
			return job.Invalid(layerField(i)+".font", "a job may use at most %d font files", maxFontSources)
		}
	}
	return nil
}

func (in composeInput) sources() []job.Source {
	var sources []job.Source
	for i, layer := range in.Layers {
		if layer.Image != "" {
			sources = append(sources, job.Source{Field: layerField(i) + ".image", URL: layer.Image})
		}
		if layer.fontIsSource() {
			sources = append(sources, job.Source{Field: layerField(i) + ".font", URL: layer.Font})
		}
	}
	return sources
}

// compose holds the canvas and one layer at a time.
func compose(ctx context.Context, run job.Run, in composeInput, fonts *typeset.Fonts) (output, error) {
	canvas := image.NewRGBA(image.Rect(0, 0, in.Width, in.Height))
	draw.Draw(canvas, canvas.Rect, image.NewUniform(in.Background.or("white")), image.Point{}, draw.Src)
	for i, layer := range in.Layers {
		if err := ctx.Err(); err != nil {
			return output{}, err
		}
		if layer.Rectangle != "" {
			layer.drawRectangle(canvas)
		} else if layer.Text == nil {
			if err := layer.drawImage(ctx, run, canvas); err != nil {
				return output{}, blame(layerField(i)+".image", err)
			}
		} else if err := layer.addFont(ctx, run, fonts); err != nil {
			return output{}, blame(layerField(i)+".font", err)
		} else if err := fonts.Draw(ctx, canvas, layer.text()); err != nil {
			return output{}, blame(layerField(i), err)
		}
		run.Progress(float64(i+1) / float64(len(in.Layers)+1))
	}
	return in.save(ctx, run, canvas, formatPNG)
}
