package image

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"fmt"
	"image/color"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
)

var leaf = color.NRGBA{40, 170, 60, 255}

func numbers(values ...int) (data []byte) {
	for _, value := range values {
		data = binary.BigEndian.AppendUint32(data, uint32(value))
	}
	return data
}

func fixed(values ...float64) (data []byte) {
	for _, value := range values {
		data = append(data, numbers(int(math.Round(value*65536)))...)
	}
	return data
}

// profile writes an ICC profile from a curve and the XYZ of three primaries.
func profile(curve []byte, primaries ...float64) []byte {
	white := fixed(0.9642, 1, 0.8249)
	names, data := strings.Fields("wtpt rXYZ gXYZ bXYZ rTRC gTRC bTRC"), []byte{}
	table := numbers(len(names))
	for i, name := range names {
		content := curve
		if i < 4 {
			content = append([]byte("XYZ \x00\x00\x00\x00"), append(slices.Clone(white), fixed(primaries...)...)[12*i:][:12]...)
		}
		table = slices.Concat(table, []byte(name), numbers(132+12*len(names)+len(data), len(content)))
		data = append(data, content...)
	}
	head := slices.Concat(numbers(128+len(table)+len(data), 0, 4<<24), []byte("mntrRGB XYZ "), make([]byte, 12), []byte("acsp"), make([]byte, 28), white, make([]byte, 48))
	return slices.Concat(head, table, data)
}

var (
	srgbCurve = append([]byte("para\x00\x00\x00\x00\x00\x03\x00\x00"), fixed(2.4, 1/1.055, 0.055/1.055, 1/12.92, 0.04045)...)
	sRGB      = profile(srgbCurve, 0.43607, 0.22249, 0.01392, 0.38515, 0.71687, 0.09708, 0.14307, 0.06061, 0.71410)
	displayP3 = profile(srgbCurve, 0.51512, 0.24120, -0.00105, 0.29198, 0.69225, 0.04189, 0.15710, 0.06657, 0.78407)
	adobeRGB  = profile([]byte("curv\x00\x00\x00\x00\x00\x00\x00\x01\x02\x33\x00\x00"), 0.60974, 0.31111, 0.01947, 0.20528, 0.62567, 0.06087, 0.14919, 0.06322, 0.74457)
	// tabled has ProPhoto's primaries, and a curve so long that a JPEG holds it in two pieces.
	tabled = profile(func() []byte {
		curve := append([]byte("curv\x00\x00\x00\x00"), numbers(20_000)...)
		for i := range 20_000 {
			curve = binary.BigEndian.AppendUint16(curve, uint16(math.Pow(float64(i)/19_999, 1.8)*65535))
		}
		return curve
	}(), 0.79767, 0.28804, 0, 0.13519, 0.71188, 0, 0.03134, 0.00009, 0.82491)
)

// inProfile has ImageMagick give the same colours in another space.
func inProfile(t testing.TB, file, wide []byte, format string) []byte {
	return convert(t, file, fmt.Sprintf("-profile %s -profile %s -quality 98 %s:-", kit.TempFile(t, "srgb.icc", sRGB), kit.TempFile(t, "wide.icc", wide), format))
}

func TestWideGamutPhotoKeepsItsColors(t *testing.T) {
	t.Parallel()
	colors := []color.NRGBA{leaf, {200, 60, 50, 255}, {60, 70, 200, 255}, {128, 128, 128, 255}}
	original := asPNG(t, quarters(200, 200, colors...))
	for name, wide := range map[string][]byte{"sRGB": sRGB, "Display P3": displayP3, "Adobe RGB": adobeRGB, "ProPhoto": tabled} {
		for _, format := range []string{"jpeg", "png24", "webp", "heic"} {
			t.Run(name+" "+format, func(t *testing.T) {
				t.Parallel()
				file := inProfile(t, original, wide, strings.Replace(format, "heic", "png24", 1))
				if format == "heic" {
					file = asHEIC(t, file)
				}
				wantQuarters(t, thumbnailOf(t, file, `"width":100,"format":"png"`), 100, 100, colors...)
			})
		}
	}
}

func withChunk(file []byte, name string, content []byte) []byte {
	return slices.Concat(file[:pngHeaderEnd], pngChunk(name, content), file[pngHeaderEnd:])
}

func withProfile(file, profile []byte) []byte {
	packed := bytes.NewBufferString("name\x00\x00")
	writer := zlib.NewWriter(packed)
	_, _ = writer.Write(profile)
	_ = writer.Close()
	return withChunk(file, "iCCP", packed.Bytes())
}

func TestColorsThatAreStatedByNumberAreKept(t *testing.T) {
	t.Parallel()
	// Each is leaf in that space. The last two have white at 203 nits.
	for points, stored := range map[string]color.NRGBA{"\x0c\x0d": {83, 168, 76, 255}, "\x09\x0d": {108, 164, 79, 255}, "\x09\x10": {102, 123, 87, 255}, "\x09\x12": {102, 149, 76, 255}} {
		made := thumbnailOf(t, withChunk(asPNG(t, quarters(8, 8, stored)), "cICP", []byte(points+"\x00\x01")), `"width":4`)
		if got := made.NRGBAAt(1, 1); max(got.R, leaf.R)-min(got.R, leaf.R) > 20 || max(got.G, leaf.G)-min(got.G, leaf.G) > 4 || max(got.B, leaf.B)-min(got.B, leaf.B) > 8 {
			t.Errorf("%q gives %v", points, got)
		}
	}
	seen := thumbnailOf(t, withProfile(asPNG(t, quarters(8, 8, color.NRGBA{83, 168, 76, 128})), displayP3), `"width":4`)
	wantColor(t, seen, 1, 1, color.NRGBA{40, 170, 60, 128})
}

func TestDamagedProfileStillGivesAThumbnail(t *testing.T) {
	t.Parallel()
	file, random := asPNG(t, quarters(8, 8, leaf)), rand.New(rand.NewPCG(3, 4))
	for range 300 {
		damaged := slices.Clone([][]byte{displayP3, adobeRGB}[random.IntN(2)])
		copy(damaged[128+4*random.IntN(len(damaged)/4-32):], numbers([]int{0, 1, -1, 1 << 30, random.Int()}[random.IntN(5)]))
		thumbnailOf(t, withProfile(file, damaged[:len(damaged)-random.IntN(2)*random.IntN(200)]), `"width":4`)
	}
}

func TestFileThatLacksOnlyItsEndIsWhole(t *testing.T) {
	t.Parallel()
	original := asPNG(t, quarters(64, 64, red, green, blue, white))
	baseline, progressive := convert(t, original, "-quality 95 jpeg:-"), convert(t, original, "-quality 95 -interlace plane jpeg:-")
	for _, file := range [][]byte{baseline[:len(baseline)-2], progressive[:len(progressive)-2], original[:len(original)-12]} {
		wantQuarters(t, thumbnailOf(t, file, `"width":32`), 32, 32, red, green, blue, white)
	}
	// Between its last two scans.
	_, _, err := tryThumbnail(t, progressive[:bytes.LastIndex(progressive, []byte{0xff, 0xda})], `"width":32`)
	testkind.WantPermanent(t, err, "invalid_image", "truncated")
}
