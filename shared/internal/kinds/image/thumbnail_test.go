package image

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/color/palette"
	"image/gif"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"golang.org/x/image/draw"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

func tryThumbnail(t *testing.T, file []byte, fields string) (*image.NRGBA, output, error) {
	t.Helper()
	return attempt(t, Thumbnail(), `{"image":"photo",`+fields+`}`, files{"photo": file})
}

func thumbnailOf(t *testing.T, file []byte, fields string) *image.NRGBA {
	t.Helper()
	made, _, err := tryThumbnail(t, file, fields)
	kit.Check(t, err)
	return made
}

func TestDocumentedThumbnailRuns(t *testing.T) {
	t.Parallel()
	example := kit.ExampleInput(t, "reference/kinds-media.md", "image.thumbnail")
	photo := asJPEG(t, quarters(1200, 900, red, green, blue, black))
	made, out, err := attempt(t, Thumbnail(), string(example), files{Thumbnail().Untyped().Sources(example)[0].URL: photo})
	if err != nil || out.ContentType != "image/jpeg" {
		t.Fatalf("%+v, %v", out, err)
	}
	wantQuarters(t, made, 400, 300, red, green, blue, black)
}

func TestFitDecidesTheSize(t *testing.T) {
	t.Parallel()
	// The green middle is square, and is all that a square cover keeps.
	wide := quarters(300, 100, red)
	draw.Draw(wide, image.Rect(100, 0, 200, 100), image.NewUniform(green), image.Point{}, draw.Src)
	for fields, want := range map[string]struct {
		size image.Point
		edge color.NRGBA
	}{
		`"width":60`:                               {image.Pt(60, 20), red},
		`"width":600`:                              {image.Pt(600, 200), red},
		`"width":60,"height":60`:                   {image.Pt(60, 20), red},
		`"width":60,"height":10`:                   {image.Pt(30, 10), red},
		`"width":60,"height":60,"fit":"stretch"`:   {image.Pt(60, 60), red},
		`"width":20,"height":20,"fit":"cover"`:     {image.Pt(20, 20), green},
		`"width":60,"fit":"cover","format":"JPEG"`: {image.Pt(60, 20), red},

		`"width":600,"enlarge":false`:                              {image.Pt(300, 100), red},
		`"width":60,"enlarge":false`:                               {image.Pt(60, 20), red},
		`"width":600,"enlarge":true`:                               {image.Pt(600, 200), red},
		`"width":600,"height":600,"enlarge":false`:                 {image.Pt(300, 100), red},
		`"width":200,"height":200,"fit":"cover","enlarge":false`:   {image.Pt(100, 100), green},
		`"width":200,"height":200,"fit":"stretch","enlarge":false`: {image.Pt(100, 100), red},
	} {
		made := thumbnailOf(t, asPNG(t, wide), fields)
		if made.Rect.Size() != want.size {
			t.Errorf("%s: the size is %v, want %v", fields, made.Rect.Size(), want.size)
		}
		wantColor(t, made, 2, 2, want.edge)
		wantColor(t, made, want.size.X-3, 2, want.edge)
	}
}

func TestEveryOrientationComesOutUpright(t *testing.T) {
	t.Parallel()
	stored := quarters(320, 160, red, green, blue, black)
	jpegFile, pngFile := asJPEG(t, stored), asPNG(t, stored)
	for orientation, want := range map[uint16][]color.NRGBA{
		1: {red, green, blue, black}, 2: {green, red, black, blue}, 3: {black, blue, green, red}, 4: {blue, black, red, green},
		5: {red, blue, green, black}, 6: {blue, red, black, green}, 7: {black, green, blue, red}, 8: {green, black, red, blue},
		99: {red, green, blue, black},
	} {
		t.Run(fmt.Sprint(orientation), func(t *testing.T) {
			t.Parallel()
			height := 20
			if orientation >= 5 && orientation <= 8 {
				height = 80
			}
			for _, file := range [][]byte{
				jpegWithExif(jpegFile, exif(binary.BigEndian, orientation)),
				jpegWithExif(jpegFile, exif(binary.LittleEndian, orientation)),
				slices.Concat(pngFile[:pngHeaderEnd], pngChunk("eXIf", exif(binary.BigEndian, orientation)), pngFile[pngHeaderEnd:]),
			} {
				wantQuarters(t, thumbnailOf(t, file, `"width":40,"format":"png"`), 40, height, want...)
				wantQuarters(t, thumbnailOf(t, file, `"width":30,"height":50,"fit":"cover","format":"png"`), 30, 50, want...)
			}
		})
	}
}

func TestWebPOrientationIsApplied(t *testing.T) {
	t.Parallel()
	file := convert(t, jpegWithExif(asJPEG(t, quarters(320, 160, red, green, blue, black)), exif(binary.BigEndian, 6)), "webp:-")
	wantQuarters(t, thumbnailOf(t, file, `"width":40`), 40, 80, blue, red, black, green)
}

func TestUnusualEncodingsGiveTheSamePicture(t *testing.T) {
	t.Parallel()
	original := asPNG(t, quarters(243, 161, red, green, blue, black))
	for _, options := range []string{
		"-colorspace CMYK jpeg:-", "-colorspace CMYK -interlace JPEG jpeg:-", "-interlace JPEG jpeg:-",
		"-sampling-factor 1x1 jpeg:-", "-sampling-factor 2x1 jpeg:-", "-sampling-factor 1x2 jpeg:-",
		"-sampling-factor 4x1 jpeg:-", "-sampling-factor 4x2 jpeg:-", "-sampling-factor 2x2,1x1,1x2 jpeg:-",
		"-sampling-factor 2x2,2x1,1x2 -interlace JPEG jpeg:-", "-sampling-factor 2x1,2x1,1x1 jpeg:-",
		"png48:-", "-interlace PNG png64:-", "png8:-", "gif:-", "-interlace GIF gif:-",
		"webp:-", "-define webp:lossless=true webp:-",
	} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			file := convert(t, original, options)
			wantQuarters(t, thumbnailOf(t, file, `"width":36,"format":"png"`), 36, 24, red, green, blue, black)
			wantQuarters(t, thumbnailOf(t, file, `"width":243,"format":"png"`), 243, 161, red, green, blue, black)
		})
	}
}

func TestGreyPicturesKeepTheirTone(t *testing.T) {
	t.Parallel()
	grey := color.NRGBA{100, 100, 100, 255}
	shallow, deep := image.NewGray(image.Rect(0, 0, 80, 80)), image.NewGray16(image.Rect(0, 0, 80, 80))
	for _, picture := range []draw.Image{shallow, deep} {
		draw.Draw(picture, picture.Bounds(), quarters(80, 80, grey, white), image.Point{}, draw.Src)
	}
	for _, file := range [][]byte{asJPEG(t, shallow), asPNG(t, deep)} {
		wantQuarters(t, thumbnailOf(t, file, `"width":16`), 16, 16, grey, white, grey, white)
	}
}

func TestTransparencyLeavesNoFringe(t *testing.T) {
	t.Parallel()
	hiddenGreen := color.NRGBA{0, 255, 0, 0}
	file := asPNG(t, quarters(203, 203, red, hiddenGreen))
	made := thumbnailOf(t, file, `"width":21`)
	wantQuarters(t, made, 21, 21, red, transparent)
	for x := range 11 {
		edge := red
		edge.A = made.NRGBAAt(x, 5).A
		wantColor(t, made, x, 5, edge)
	}
	if alpha := made.NRGBAAt(10, 5).A; alpha < 100 || alpha > 156 {
		t.Errorf("the edge's alpha is %d, want about half", alpha)
	}
	wantQuarters(t, thumbnailOf(t, file, `"width":64,"format":"jpg"`), 64, 64, red, white)
}

func TestGIFAndWebPKeepTransparency(t *testing.T) {
	t.Parallel()
	for _, options := range []string{"gif:-", "webp:-", "-define webp:lossless=true webp:-"} {
		file := convert(t, asPNG(t, quarters(160, 160, red, transparent)), options)
		wantQuarters(t, thumbnailOf(t, file, `"width":20`), 20, 20, red, transparent)
	}
}

func TestAnimatedGIFGivesItsFirstFrameInPlace(t *testing.T) {
	t.Parallel()
	animation := &gif.GIF{
		Image: []*image.Paletted{
			image.NewPaletted(image.Rect(80, 0, 160, 80), color.Palette{red, blue}),
			image.NewPaletted(image.Rect(0, 0, 160, 160), color.Palette{blue, red}),
		},
		Delay:  []int{10, 10},
		Config: image.Config{Width: 160, Height: 160, ColorModel: color.Palette(palette.WebSafe)},
	}
	var file bytes.Buffer
	kit.Check(t, gif.EncodeAll(&file, animation))
	wantQuarters(t, thumbnailOf(t, file.Bytes(), `"width":20`), 20, 20, transparent, red, transparent, transparent)
}

// animatedWebP puts one still, 80 pixels square, at the top right of a square canvas.
func animatedWebP(still []byte, canvas byte) []byte {
	chunk := func(name string, content ...[]byte) []byte {
		body := slices.Concat(content...)
		return slices.Concat([]byte(name), binary.LittleEndian.AppendUint32(nil, uint32(len(body))), body)
	}
	frame := still[12:]
	if bytes.HasPrefix(frame, []byte("VP8X")) {
		frame = frame[18:]
	}
	return chunk("RIFF", []byte("WEBP"),
		chunk("VP8X", []byte{0x12, 0, 0, 0, canvas - 1, 0, 0, canvas - 1, 0, 0}), chunk("ANIM", make([]byte, 6)),
		chunk("ANMF", []byte{40, 0, 0, 0, 0, 0, 79, 0, 0, 79, 0, 0, 100, 0, 0, 0}, frame))
}

func TestAnimatedWebPGivesItsFirstFrameInPlace(t *testing.T) {
	t.Parallel()
	for _, fill := range []color.NRGBA{red, {220, 20, 20, 128}} {
		for _, options := range []string{"webp:-", "-define webp:lossless=true webp:-"} {
			still := convert(t, asPNG(t, quarters(80, 80, fill)), options)
			wantQuarters(t, thumbnailOf(t, animatedWebP(still, 160), `"width":20`), 20, 20, transparent, fill, transparent, transparent)
			_, _, err := tryThumbnail(t, animatedWebP(still, 10), `"width":20`)
			testkind.WantPermanent(t, err, "invalid_image", "larger than the animation")
		}
	}
}

func TestQualityMatchesAPlainFilter(t *testing.T) {
	t.Parallel()
	// Stripes too fine for the thumbnail show up as bands if pixels are skipped.
	photo := sunset(613, 457)
	for x := 0; x < 200; x += 3 {
		draw.Draw(photo, image.Rect(x, 0, x+1, 200), image.White, image.Point{}, draw.Src)
	}
	for _, file := range [][]byte{asJPEG(t, photo), asPNG(t, photo)} {
		decoded, _, _ := image.Decode(bytes.NewReader(file))
		for _, width := range []int{37, 60, 75, 100, 150, 700} {
			made := thumbnailOf(t, file, fmt.Sprintf(`"width":%d,"format":"png"`, width))
			reference := image.NewRGBA(made.Rect)
			draw.CatmullRom.Scale(reference, reference.Rect, decoded, decoded.Bounds(), draw.Src, nil)
			var squares float64
			for i, level := range made.Pix {
				difference := float64(level) - float64(reference.Pix[i])
				squares += difference * difference
			}
			psnr := 10 * math.Log10(255*255/(squares/float64(3*len(made.Pix)/4)))
			t.Logf("width %d: %.1f dB", width, psnr)
			if psnr < 40 {
				t.Errorf("at width %d the PSNR is %.1f dB, want 40 or more", width, psnr)
			}
		}
	}
}

func TestFlatColorSurvivesAnySize(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	side := func() int { return 1 + random.IntN(1<<random.IntN(9)) }
	for range 300 {
		file := jpegWithExif(asJPEG(t, quarters(side(), side(), blue)), exif(binary.BigEndian, uint16(random.IntN(9))))
		fields := fmt.Sprintf(`"width":%d,"height":%d,"fit":%q,"format":"png"`, side(), side(), []fit{fitContain, fitCover, fitStretch}[random.IntN(3)])
		made := thumbnailOf(t, file, fields)
		wantColor(t, made, 0, 0, blue)
		wantColor(t, made, made.Rect.Dx()-1, made.Rect.Dy()-1, blue)
	}
}

func TestBadPictureFailsOnceWithItsCause(t *testing.T) {
	t.Parallel()
	pngFile := asPNG(t, sunset(64, 64))
	claiming := func(width, height uint32) []byte {
		header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, width), height)
		return slices.Concat(pngFile[:8], pngChunk("IHDR", append(header, 16, 6, 0, 0, 0)), pngFile[pngHeaderEnd:])
	}
	damaged := slices.Clone(pngFile)
	damaged[len(damaged)-14]++
	for name, c := range map[string]struct {
		file        []byte
		code, cause string
	}{
		"empty":       {[]byte{}, "invalid_image", "empty"},
		"web page":    {[]byte("<!DOCTYPE html><title>Sign in</title>"), "unsupported_image", "text/html"},
		"AVIF":        {[]byte("\x00\x00\x00\x18ftypmif1\x00\x00\x00\x00avif"), "unsupported_image", "image/avif"},
		"odd JPEG":    {bytes.Replace(asJPEG(t, sunset(8, 8)), []byte{1, 0x22, 0, 2, 0x11}, []byte{1, 0x11, 0, 2, 0x22}, 1), "unsupported_image", "more finely"},
		"damaged":     {damaged, "invalid_image", "checksum"},
		"many pixels": {claiming(8000, 8000), "image_too_large", "8000×8000"},
		"long side":   {claiming(1_000_000, 1), "image_too_large", "65535 a side"},
		"tall result": {asPNG(t, quarters(1, 2000, red)), "image_too_large", "give both width and height"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, _, err := tryThumbnail(t, c.file, `"width":40`)
			testkind.WantPermanent(t, err, c.code, "image: ", c.cause)
		})
	}
	_, _, err := attempt(t, Thumbnail(), `{"image":"gone","width":40}`, nil)
	testkind.WantPermanent(t, err, "source_not_found", "image: ")
}

func TestCutOrScrambledFilesNeverAskForARetry(t *testing.T) {
	t.Parallel()
	photo := jpegWithExif(asJPEG(t, sunset(48, 48)), exif(binary.LittleEndian, 6))
	for _, options := range []string{"jpeg:-", "-interlace JPEG jpeg:-", "-strip png:-", "gif:-", "webp:-", "-define webp:lossless=true webp:-"} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			file := convert(t, photo, options)
			for length := 16; length < len(file)-13; length += 7 {
				_, _, err := tryThumbnail(t, file[:length], `"width":8`)
				testkind.WantPermanent(t, err, "invalid_image", "truncated")
			}
			random := rand.New(rand.NewPCG(5, 6))
			for range 200 {
				scrambled := slices.Clone(file)
				scrambled[random.IntN(min(len(file), 300))] = byte(random.Uint32())
				_, _, err := tryThumbnail(t, scrambled, `"width":8,"height":8`)
				if verdict, _ := errors.AsType[*handler.Verdict](err); err != nil && (verdict == nil || !verdict.Permanent) {
					t.Errorf("%v is not permanent", err)
				}
			}
		})
	}
}

func TestCancelledThumbnailSavesNothing(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	run := &jobtest.Run{Files: files{"photo": asPNG(t, quarters(8, 8, red))}}
	_, err := Thumbnail().Untyped().Run(ctx, run, []byte(`{"image":"photo","width":4}`))
	if !errors.Is(err, context.Canceled) || run.Saved != nil {
		t.Errorf("got %v and %d bytes", err, len(run.Saved))
	}
}

func TestBadThumbnailInputIsRefusedAtSubmit(t *testing.T) {
	t.Parallel()
	for input, field := range map[string]string{
		`{"width":1}`:                                         "image",
		`{"image":"x"}`:                                       "width",
		`{"image":"x","width":-1}`:                            "width",
		`{"image":"x","width":10001}`:                         "width",
		`{"image":"x","width":1,"height":-1}`:                 "height",
		`{"image":"x","width":6000,"height":6000}`:            "height",
		`{"image":"x","width":1,"fit":"fill"}`:                "fit",
		`{"image":"x","width":1,"format":"avif"}`:             "format",
		`{"image":"x","width":1,"quality":0}`:                 "quality",
		`{"image":"x","width":1,"quality":101}`:               "quality",
		`{"image":"x","width":1,"quality":80,"format":"png"}`: "quality",
	} {
		testkind.WantInvalid(t, Thumbnail(), input, field)
	}
}
