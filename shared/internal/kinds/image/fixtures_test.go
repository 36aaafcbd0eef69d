package image

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

var (
	red         = color.NRGBA{220, 20, 20, 255}
	green       = color.NRGBA{20, 200, 20, 255}
	blue        = color.NRGBA{20, 20, 220, 255}
	black       = color.NRGBA{0, 0, 0, 255}
	white       = color.NRGBA{255, 255, 255, 255}
	transparent = color.NRGBA{}
)

// quarters paints the top left, top right, bottom left and bottom right.
func quarters(width, height int, colors ...color.NRGBA) *image.NRGBA {
	made := image.NewNRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			made.SetNRGBA(x, y, colors[(2*x/width+2*(2*y/height))%len(colors)])
		}
	}
	return made
}

// sunset has a photo's grain, which is what makes a JPEG slow to decode.
func sunset(width, height int) *image.RGBA {
	made := image.NewRGBA(image.Rect(0, 0, width, height))
	grain := rand.New(rand.NewPCG(1, 2))
	for x := range width {
		u := float64(x) / float64(width)
		far, near := 0.66+0.05*math.Sin(7*u+1)+0.015*math.Sin(23*u), 0.84+0.06*math.Sin(4*u+3.5)
		for y := range height {
			v := float64(y) / float64(height)
			r, g, b := 40+300*v, 40+190*v*v, 110-20*v
			switch {
			case v > near:
				r, g, b = 20, 33, 61
			case v > far:
				r, g, b = 70, 50, 100
			case math.Hypot(float64(x)-0.62*float64(width), float64(y)-0.52*float64(height)) < 0.13*float64(width):
				r, g, b = 245, 215, 130
			}
			noise := 16 * (grain.Float64() - 0.5)
			level := func(c float64) uint8 { return uint8(min(255, c+noise)) }
			made.SetRGBA(x, y, color.RGBA{level(r), level(g), level(b), 255})
		}
	}
	return made
}

func asPNG(t testing.TB, from image.Image) []byte {
	t.Helper()
	var file bytes.Buffer
	kit.Check(t, png.Encode(&file, from))
	return file.Bytes()
}

func asJPEG(t testing.TB, from image.Image) []byte {
	t.Helper()
	var file bytes.Buffer
	kit.Check(t, jpeg.Encode(&file, from, &jpeg.Options{Quality: 92}))
	return file.Bytes()
}

// exif holds a camera's make, then the orientation.
func exif(order binary.AppendByteOrder, orientation uint16) []byte {
	tiff := []byte("MM")
	if order == binary.LittleEndian {
		tiff = []byte("II")
	}
	tiff = order.AppendUint16(order.AppendUint32(order.AppendUint16(tiff, 42), 8), 2)
	tiff = append(order.AppendUint32(order.AppendUint16(order.AppendUint16(tiff, 0x010f), 2), 4), "Cam\x00"...)
	tiff = order.AppendUint16(order.AppendUint32(order.AppendUint16(order.AppendUint16(tiff, 0x0112), 3), 1), orientation)
	return append(tiff, 0, 0, 0, 0, 0, 0)
}

func jpegWithExif(file, tiff []byte) []byte {
	segment := func(content string) []byte {
		return append(binary.BigEndian.AppendUint16([]byte{0xff, 0xe1}, uint16(2+len(content))), content...)
	}
	return slices.Concat(file[:2], segment("other metadata\x00"), segment("Exif\x00\x00"+string(tiff)), file[2:])
}

const pngHeaderEnd = 33

func pngChunk(name string, content []byte) []byte {
	body := append([]byte(name), content...)
	return binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint32(nil, uint32(len(content))), body...), crc32.ChecksumIEEE(body))
}

// imageMagick passes over other programs called convert.
var imageMagick = sync.OnceValue(func() string {
	for _, name := range []string{"magick", "convert"} {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			program := filepath.Join(dir, name)
			if version, err := exec.Command(program, "-version").Output(); err == nil && bytes.HasPrefix(version, []byte("Version: ImageMagick")) {
				return program
			}
		}
	}
	return ""
})

func needImageMagick(t testing.TB) string {
	t.Helper()
	if imageMagick() == "" {
		t.Skip("needs ImageMagick: apt-get install imagemagick")
	}
	return imageMagick()
}

// convert writes what Go cannot. Its options end with the format, such as "webp:-".
func convert(t testing.TB, file []byte, options string) []byte {
	t.Helper()
	command := exec.Command(needImageMagick(t), strings.Fields("- "+options)...)
	command.Stdin = bytes.NewReader(file)
	converted, err := command.Output()
	if err != nil {
		t.Fatalf("convert %s: %v", options, err)
	}
	return converted
}

type files = map[string][]byte

// attempt checks that the result describes the file that was saved.
func attempt(t testing.TB, kind job.Definition, input string, sources files) (*image.NRGBA, output, error) {
	t.Helper()
	run := &jobtest.Run{Files: sources}
	result, err := kind.Untyped().Run(t.Context(), run, []byte(input))
	if err != nil {
		return nil, output{}, err
	}
	var out output
	decoded, format, err := image.Decode(bytes.NewReader(run.Saved))
	kit.Check(t, errors.Join(err, json.Unmarshal(result, &out)))
	if out.ContentType != "image/"+format || image.Pt(out.Width, out.Height) != decoded.Bounds().Size() || out.URL == "" {
		t.Fatalf("the result %s does not describe a %s of %v", result, format, decoded.Bounds().Size())
	}
	made := image.NewNRGBA(decoded.Bounds())
	draw.Draw(made, made.Rect, decoded, image.Point{}, draw.Src)
	return made, out, nil
}

func wantColor(t *testing.T, made *image.NRGBA, x, y int, want color.NRGBA) {
	t.Helper()
	got := made.NRGBAAt(x, y)
	near := func(a, b uint8) bool { return max(a, b)-min(a, b) <= 8 }
	if !image.Pt(x, y).In(made.Rect) || !near(got.R, want.R) || !near(got.G, want.G) || !near(got.B, want.B) || !near(got.A, want.A) {
		t.Errorf("the pixel at %d,%d is %v, want %v", x, y, got, want)
	}
}

func wantQuarters(t *testing.T, made *image.NRGBA, width, height int, colors ...color.NRGBA) {
	t.Helper()
	if made.Rect.Size() != image.Pt(width, height) {
		t.Fatalf("the size is %v, want %d×%d", made.Rect.Size(), width, height)
	}
	for i, want := range colors {
		wantColor(t, made, (1+i%2*2)*width/4, (1+i/2*2)*height/4, want)
	}
}
