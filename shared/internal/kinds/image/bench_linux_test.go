package image

import (
	"context"
	"encoding/binary"
	"fmt"
	"image"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

const childVariable = "SLUICE_TEST_IMAGE_KIND"

// TestMain lets a benchmark run a job in a process of its own.
func TestMain(m *testing.M) {
	if kind := os.Getenv(childVariable); kind != "" {
		if err := runAsChild(kind, os.Args[1], os.Args[2]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

func runAsChild(kind, input, path string) error {
	photo, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	run := &jobtest.Run{Files: files{"photo": photo}}
	kinds := map[string]job.Definition{"thumbnail": Thumbnail(), "compose": bare}
	if _, err := kinds[kind].Untyped().Run(context.Background(), run, []byte(input)); err != nil {
		return err
	}
	if err := os.WriteFile(path+".made", run.Saved, 0o600); err != nil {
		return err
	}
	// The peak in the exit status would count the parent's memory at the fork.
	status, err := os.ReadFile("/proc/self/status")
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	fmt.Print(peak)
	return err
}

func child(kind, input, path string) *exec.Cmd {
	command := exec.Command(os.Args[0], input, path)
	command.Env = append(os.Environ(), childVariable+"="+kind, "GOMAXPROCS=1", "GOMEMLIMIT=1638MiB") // As on the worker.
	return command
}

type cost struct {
	wall, cpu time.Duration
	// peakMB is known only for a child of this program.
	peakMB float64
}

func (c *cost) add(b *testing.B, command *exec.Cmd) {
	b.Helper()
	start := time.Now()
	said, err := command.CombinedOutput()
	if err != nil {
		b.Fatalf("%v: %s", err, said)
	}
	c.wall += time.Since(start)
	c.cpu += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	var kibibytes float64
	if _, err := fmt.Sscan(string(said), &kibibytes); err == nil {
		c.peakMB = max(c.peakMB, kibibytes*1024/1e6)
	}
}

// phonePhoto is a 12-megapixel portrait, stored on its side and in Display P3, as a phone stores it.
func phonePhoto(t testing.TB) []byte {
	upright, stored := sunset(3024, 4032), image.NewRGBA(image.Rect(0, 0, 4032, 3024))
	for y := range 3024 {
		for x := range 4032 {
			stored.SetRGBA(x, y, upright.RGBAAt(3023-y, x))
		}
	}
	file, content := asJPEG(t, stored), append([]byte("ICC_PROFILE\x00\x01\x01"), displayP3...)
	segment := append(binary.BigEndian.AppendUint16([]byte{0xff, 0xe2}, uint16(2+len(content))), content...)
	return jpegWithExif(slices.Concat(file[:2], segment, file[2:]), exif(binary.BigEndian, 6))
}

// BenchmarkThumbnailBesideImageMagick runs the two in turn, each as a process
// with one thread of work. A ratio under 1 means that Sluice is the faster.
func BenchmarkThumbnailBesideImageMagick(b *testing.B) {
	program, path, photo := needImageMagick(b), filepath.Join(b.TempDir(), "photo.jpg"), phonePhoto(b)
	kit.Write(b, path, photo)
	var ours, theirs cost
	for b.Loop() {
		ours.add(b, child("thumbnail", `{"image":"photo","width":400,"height":400}`, path))
		theirs.add(b, exec.Command(program, "-limit", "thread", "1", path, "-thumbnail", "400x400", path+".theirs.jpg"))
	}
	cpuRatio := ours.cpu.Seconds() / theirs.cpu.Seconds()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(photo))/1e6, "source-MB")
	b.ReportMetric(ours.cpu.Seconds()*1000/float64(b.N), "cpu-ms")
	b.ReportMetric(theirs.cpu.Seconds()*1000/float64(b.N), "imagemagick-cpu-ms")
	b.ReportMetric(cpuRatio, "cpu-ratio")
	b.ReportMetric(ours.wall.Seconds()/theirs.wall.Seconds(), "wall-ratio")
	b.ReportMetric(ours.peakMB, "peak-MB")
	if cpuRatio > 1 || ours.peakMB == 0 || ours.peakMB >= 300 {
		b.Errorf("%.2f times ImageMagick's CPU time in %.0f MB; the target is at most 1, in under 300 MB", cpuRatio, ours.peakMB)
	}
}

// flatProgressiveCMYK is the dearest kind of file to decode: one scan, in which
// every block takes a single bit to say that it is grey.
func flatProgressiveCMYK(side int) []byte {
	segment := func(marker byte, content ...byte) []byte {
		return append(binary.BigEndian.AppendUint16([]byte{0xff, marker}, uint16(2+len(content))), content...)
	}
	high, low := byte(side>>8), byte(side)
	return slices.Concat([]byte{0xff, 0xd8},
		segment(0xee, []byte("Adobe\x00\x64\x00\x00\x00\x00\x00")...),
		segment(0xdb, append([]byte{0}, slices.Repeat([]byte{1}, 64)...)...),
		segment(0xc2, 8, high, low, high, low, 4, 1, 0x11, 0, 2, 0x11, 0, 3, 0x11, 0, 4, 0x11, 0),
		segment(0xc4, append([]byte{0, 1}, make([]byte, 16)...)...),
		segment(0xda, 4, 1, 0, 2, 0, 3, 0, 4, 0, 0, 0, 0),
		make([]byte, side*side/64*4/8), []byte{0xff, 0xd9})
}

// BenchmarkLargestJobsFitTheWorker draws the dearest files, at the limits of
// pixels and bytes, twice over on the largest canvas.
func BenchmarkLargestJobsFitTheWorker(b *testing.B) {
	const side = 7200
	const layer = `{"image":"photo","width":5000,"opacity":0.5}`
	const input = `{"width":5000,"height":5000,"format":"jpeg","layers":[` + layer + `,{"text":"Sluice","size":1000},` + layer + `]}`
	for name, encode := range map[string]func() []byte{
		"progressive-CMYK": func() []byte { return flatProgressiveCMYK(side) },
		"HEIC":             func() []byte { return tiledHEIC(b, image.Pt(side, side)) },
		"10-bit-HEIC": func() []byte {
			return asGrid(asHEIC(b, asPNG(b, image.NewNRGBA64(image.Rect(0, 0, 512, 512))), "--no-alpha", "-p", "chroma=444"), 512, image.Pt(5090, 5090))
		},
		"16-bit-PNG": func() []byte { return asPNG(b, image.NewNRGBA64(image.Rect(0, 0, side, side))) },
	} {
		b.Run(name, func(b *testing.B) {
			path, file := filepath.Join(b.TempDir(), "photo"), encode()
			kit.Write(b, path, append(file, make([]byte, maxImageBytes-len(file))...))
			wantFit(b, "compose", input, path)
		})
	}
	b.Run("translucent-noise-as-WebP", func(b *testing.B) {
		noise := image.NewNRGBA(image.Rect(0, 0, 4000, maxWebPPixels/4000))
		kit.Must(rand.NewChaCha8([32]byte{}).Read(noise.Pix))
		wantFit(b, "thumbnail", `{"image":"photo","width":4000,"format":"webp","quality":100}`, kit.TempFile(b, "photo", asPNG(b, noise)))
	})
}

func wantFit(b *testing.B, kind, input, path string) {
	const workerMB = 2048
	var ours cost
	for b.Loop() {
		ours.add(b, child(kind, input, path))
	}
	b.ReportMetric(ours.peakMB, "peak-MB")
	if ours.peakMB == 0 || ours.peakMB >= workerMB {
		b.Errorf("the peak is %.0f MB, and the worker has %d", ours.peakMB, workerMB)
	}
}

func tiledHEIC(b *testing.B, size image.Point) []byte {
	return withProperties(asGrid(asHEIC(b, asPNG(b, sunset(512, 512)), "-q", "50"), 512, size), heifBox("irot", []byte{3}))
}

// BenchmarkThumbnailOfHEIC has no target: the decoder runs as WebAssembly, which the first job also compiles.
func BenchmarkThumbnailOfHEIC(b *testing.B) {
	benchmarkThumbnail(b, kit.TempFile(b, "photo.heic", tiledHEIC(b, image.Pt(4032, 3024))), `{"image":"photo","width":400,"height":400}`)
}

func benchmarkThumbnail(b *testing.B, path, input string) {
	var ours cost
	for b.Loop() {
		ours.add(b, child("thumbnail", input, path))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours.cpu.Seconds()*1000/float64(b.N), "cpu-ms")
	b.ReportMetric(ours.peakMB, "peak-MB")
}

// BenchmarkThumbnailAsWebP has no target: the encoder runs as WebAssembly too.
func BenchmarkThumbnailAsWebP(b *testing.B) {
	benchmarkThumbnail(b, kit.TempFile(b, "photo.jpg", phonePhoto(b)), `{"image":"photo","width":1200,"format":"webp"}`)
}
