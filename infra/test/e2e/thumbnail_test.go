package e2e

import (
	"bytes"
	"image"
	"image/color"
	"image/jpeg"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
)

var (
	sky   = color.RGBA{90, 150, 230, 255}
	sun   = color.RGBA{240, 210, 40, 255}
	grass = color.RGBA{50, 140, 60, 255}
	trunk = color.RGBA{110, 70, 30, 255}
	crown = color.RGBA{20, 80, 40, 255}
)

// scene is upright and 3000 by 4000: the sun is at the top left, and a tree at the right.
func scene(x, y int) color.RGBA {
	switch {
	case (x-700)*(x-700)+(y-700)*(y-700) < 400*400:
		return sun
	case y > 1400 && y < 2800 && max(x-2100, 2100-x) < (y-1400)*2/5:
		return crown
	case y >= 2800 && y < 3400 && x > 2000 && x < 2200:
		return trunk
	case y > 3000:
		return grass
	}
	return sky
}

// phonePhoto stores the scene as a phone held upright does: 12 megapixels on
// their side, with a sensor's noise, and EXIF orientation 6.
func phonePhoto(t *testing.T) []byte {
	sensor, noise := image.NewRGBA(image.Rect(0, 0, 4000, 3000)), rand.New(rand.NewPCG(1, 2))
	for y := range 3000 {
		for x := range 4000 {
			c, grain := scene(2999-y, x), uint8(noise.Uint32()%15)
			sensor.SetRGBA(x, y, color.RGBA{c.R + grain - 7, c.G + grain - 7, c.B + grain - 7, 255})
		}
	}
	var file bytes.Buffer
	kit.Check(t, jpeg.Encode(&file, sensor, &jpeg.Options{Quality: 90}))
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01" + "\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00" + "\x00\x00\x00\x00"
	return slices.Concat(file.Bytes()[:2], []byte(exif), file.Bytes()[2:])
}

// To look at the thumbnail, run it with -v -artifacts.
func TestPhonePhotoBecomesAnUprightThumbnail(t *testing.T) {
	s := newSystem(t, setup{load: heavy})
	a, b := s.startTwo()
	photo := phonePhoto(t)
	upload := kit.Decode[struct{ Source string }](t, a.ok("POST", "/v1/files", photo, "Content-Type", "image/jpeg"))
	made := b.done(a.submit(job.Request{Kind: "image.thumbnail", Input: kit.Encode(object{"image": upload.Source, "width": 300})}))
	t.Logf("a photo of %d KiB took %s", len(photo)>>10, made.FinishedAt.Sub(made.StartedAt))

	file := b.ok("GET", strings.TrimPrefix(kit.Decode[job.File](t, made.Result).URL, b.URL), nil)
	kit.Write(t, filepath.Join(t.ArtifactDir(), "thumbnail.jpg"), file)
	thumbnail, err := jpeg.Decode(bytes.NewReader(file))
	kit.Check(t, err)
	equal(t, "the size", thumbnail.Bounds().Size(), image.Pt(300, 400))
	near := func(a, b uint8) bool { return max(a, b)-min(a, b) < 12 }
	for _, at := range []image.Point{{70, 70}, {230, 70}, {210, 240}, {210, 320}, {70, 350}} {
		got, want := color.RGBAModel.Convert(thumbnail.At(at.X, at.Y)).(color.RGBA), scene(10*at.X, 10*at.Y)
		if !near(got.R, want.R) || !near(got.G, want.G) || !near(got.B, want.B) {
			t.Errorf("the colour at %v is %v, want %v", at, got, want)
		}
	}
}
