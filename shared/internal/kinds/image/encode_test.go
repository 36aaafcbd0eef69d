package image

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

func TestWebPKeepsColorsAndTranslucency(t *testing.T) {
	t.Parallel()
	veiled := color.NRGBA{200, 100, 50, 128}
	run := &jobtest.Run{Files: files{"photo": asPNG(t, quarters(200, 200, red, veiled, transparent, blue))}}
	kit.Must(Thumbnail().Untyped().Run(t.Context(), run, []byte(`{"image":"photo","width":200,"format":"webp"}`)))
	decoded := kit.Must(png.Decode(bytes.NewReader(convert(t, run.Saved, "png32:-"))))
	made := image.NewNRGBA(decoded.Bounds())
	draw.Draw(made, made.Rect, decoded, image.Point{}, draw.Src)
	wantQuarters(t, made, 200, 200, red, veiled, transparent, blue)
}

func TestLowerQualityMakesASmallerFile(t *testing.T) {
	photo := asJPEG(t, sunset(400, 300))
	for _, format := range []string{"jpeg", "webp", "WEBP"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			var before int64
			for _, quality := range []string{`,"quality":20`, "", `,"quality":100`} {
				_, out, err := tryThumbnail(t, photo, fmt.Sprintf(`"width":400,"format":%q%s`, format, quality))
				if err != nil || out.Bytes <= before {
					t.Errorf("%s: %d bytes after %d: %v", quality, out.Bytes, before, err)
				}
				before = out.Bytes
			}
		})
	}
}

func TestWebPThatWouldNotFitAWorkerFailsWithItsCause(t *testing.T) {
	t.Parallel()
	_, _, err := attempt(t, bare, `{"width":5000,"height":2501,"format":"webp","layers":[]}`, nil)
	testkind.WantPermanent(t, err, "image_too_large", "12.5 megapixels")
}
