package video

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
)

var picturePresets = []string{"mp4-480p", "webm-720p", "gif", "poster"}

// shown gives the colour in the middle of a result's first frame, read as its own tags say.
func shown(t *testing.T, preset string, file []byte) color.RGBA {
	t.Helper()
	if preset == "poster" {
		still := kit.Must(jpeg.Decode(bytes.NewReader(file)))
		return color.RGBAModel.Convert(still.At(still.Bounds().Dx()/2, still.Bounds().Dy()/2)).(color.RGBA)
	}
	if description := describe(t, file); preset != "gif" && !strings.Contains(description, "yuv420p(tv, bt709, ") && !strings.Contains(description, "yuv420p(tv, bt709)") {
		t.Errorf("it is not tagged as BT.709: %s", description)
	}
	options := "-v error -i " + kit.TempFile(t, "made", file) + " -vf crop=2:2,scale=flags=accurate_rnd+full_chroma_int -frames:v 1 -pix_fmt rgb24 -f rawvideo -"
	pixel := kit.Must(exec.Command("ffmpeg", strings.Fields(options)...).Output())
	return color.RGBA{pixel[0], pixel[1], pixel[2], 255}
}

func wantShown(t *testing.T, got, want color.RGBA, slack uint8) {
	t.Helper()
	near := func(a, b uint8) bool { return max(a, b)-min(a, b) <= slack }
	if !near(got.R, want.R) || !near(got.G, want.G) || !near(got.B, want.B) {
		t.Errorf("the colour is %v, want %v", got, want)
	}
}

func TestEveryPresetKeepsItsSourcesColors(t *testing.T) {
	t.Parallel()
	const from709 = "setparams=color_primaries=bt709:color_trc=bt709,zscale=npl=203:"
	for name, c := range map[string]struct{ size, filters string }{
		"BT.709.mkv":           {"160x120", from709 + "m=bt709:r=tv,format=yuv420p"},
		"BT.709_full.mkv":      {"160x120", from709 + "m=bt709:r=pc,format=yuv420p"},
		"BT.601_in_HD.mkv":     {"1280x720", from709 + "m=smpte170m:r=tv,format=yuv420p"},
		"untagged_HD.mkv":      {"1280x720", from709 + "m=bt709:r=tv,format=yuv420p,setparams=colorspace=unknown:color_primaries=unknown:color_trc=unknown"},
		"untagged_SD.mkv":      {"160x120", from709 + "m=smpte170m:r=tv,format=yuv420p,setparams=colorspace=unknown:color_primaries=unknown:color_trc=unknown"},
		"RGB.gif":              {"160x120", "split[a][b];[a]palettegen[p];[b][p]paletteuse"},
		"Display_P3.mkv":       {"160x120", from709 + "p=smpte432:t=bt709:m=bt709:r=tv,format=yuv420p10le"},
		"HLG_as_an_iPhone.mov": {"160x120", from709 + "p=bt2020:t=arib-std-b67:m=bt2020nc:r=tv,format=yuv420p10le"},
		"HDR10.mkv":            {"160x120", from709 + "p=bt2020:t=smpte2084:m=bt2020nc:r=tv,format=yuv420p10le"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			clip := generate(t, name, fmt.Sprintf("-f lavfi -i color=0x20C040:s=%s:r=5:d=0.4,format=gbrp -vf %s", c.size, c.filters))
			slack := uint8(6)
			if strings.Contains(c.filters, ":p=") {
				slack = 12 // A change of primaries magnifies the rounding in the faintest channel.
			}
			for _, preset := range picturePresets {
				_, run := transcode(t, clip, fmt.Sprintf(`"preset":%q`, preset))
				t.Run(preset, func(t *testing.T) { wantShown(t, shown(t, preset, run.Saved), color.RGBA{32, 192, 64, 255}, slack) })
			}
		})
	}
}

func TestHDRsHighlightsStayBrighterThanItsWhite(t *testing.T) {
	t.Parallel()
	last := uint8(200)
	for _, nits := range []int{203, 400, 1000} {
		clip := generate(t, "clip.mkv", fmt.Sprintf(
			"-f lavfi -i color=white:s=64x64:r=5:d=0.2,format=gbrp -vf setparams=color_primaries=bt709:color_trc=bt709,zscale=npl=%d:p=bt2020:t=smpte2084:m=bt2020nc:r=tv,format=yuv420p10le", nits))
		_, run := transcode(t, clip, `"preset":"poster"`)
		got := shown(t, "poster", run.Saved)
		if wantShown(t, got, color.RGBA{got.G, got.G, got.G, 255}, 4); got.G <= last {
			t.Errorf("%d nits give %v, after %d", nits, got, last)
		}
		last = got.G
	}
}

func TestFrameThatIsHeldIsShownForAsLong(t *testing.T) {
	t.Parallel()
	kit.Needs(t, "ffmpeg", "ffmpeg")
	colors, animation := []color.RGBA{{255, 0, 0, 255}, {0, 255, 0, 255}, {0, 0, 255, 255}}, gif.GIF{Delay: []int{10, 140, 150}}
	for _, c := range colors {
		animation.Image = append(animation.Image, image.NewPaletted(image.Rect(0, 0, 64, 64), color.Palette{c}))
	}
	var file bytes.Buffer
	kit.Check(t, gif.EncodeAll(&file, &animation))
	for _, preset := range picturePresets {
		for start, want := range map[time.Duration]color.RGBA{0: colors[0], time.Second: colors[1], 2 * time.Second: colors[2]} {
			t.Run(fmt.Sprint(preset, "_", start), func(t *testing.T) {
				t.Parallel()
				out, run := transcode(t, file.Bytes(), fmt.Sprintf(`"preset":%q,"start":"%s"`, preset, start))
				if wantShown(t, shown(t, preset, run.Saved), want, 8); preset != "poster" {
					wantAbout(t, out.Duration, 3*time.Second-start)
				}
			})
		}
	}
}

func TestFrameRateIsKeptUpTo60(t *testing.T) {
	t.Parallel()
	for rate, want := range map[string]string{"30000/1001": "29.97 fps", "25": "25 fps", "240": "60 fps", "1/2": "0.50 fps"} {
		out, run := transcode(t, generate(t, "clip.mp4", "-f lavfi -i testsrc=s=64x64:d=2:r="+rate), `"preset":"mp4-480p"`)
		if wantAbout(t, out.Duration, 2*time.Second); !strings.Contains(describe(t, run.Saved), want) {
			t.Errorf("at %s it gives %s", rate, describe(t, run.Saved))
		}
	}
}

func TestPhotoIsCalledAPhoto(t *testing.T) {
	t.Parallel()
	for contentType, file := range map[string][]byte{
		"image/heic": []byte("\x00\x00\x00\x18ftypheic\x00\x00\x00\x00mif1heic"), "image/jpeg": generate(t, "photo.jpg", "-f lavfi -i testsrc -frames:v 1"),
	} {
		_, err := attempt(t.Context(), t, standard, runOn(file), request(`"preset":"poster"`))
		testkind.WantPermanent(t, err, "unsupported_video", contentType, "image.thumbnail")
	}
}
