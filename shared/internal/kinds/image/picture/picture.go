// Package picture decodes an untrusted image within a fixed amount of memory,
// and scales it, upright and in sRGB, to the size asked for.
package picture

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"io"
	"net/http"
	"runtime/debug"
	"strings"

	"github.com/kovidgoyal/imaging/jpeg"
	"golang.org/x/sync/semaphore"

	"github.com/sluiceq/sluice/shared/internal/platform/colorspace"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	// MaxPixels admits a 50-megapixel phone photo. The dearest file, a
	// progressive CMYK JPEG, takes 24 bytes a pixel to decode: 1.25 GB of a
	// 2 GB worker.
	MaxPixels = 52_000_000
	// maxSide is JPEG's own limit. It bounds the buffers that hold one row.
	maxSide = 65535
	// largePixels is where the collector's habit of letting the heap double
	// would no longer fit the worker.
	largePixels = 16_000_000
)

// decoding makes jobs that share a process share one pixel limit too.
var decoding = semaphore.NewWeighted(MaxPixels)

type codec struct {
	name   string
	header func(file []byte) (header, error)
	decode func(file []byte, read opener) (image.Image, error)
}

// opener gives a reader that fails once the job is over, which stops a decoder.
type opener func(file []byte) io.Reader

// header is what a file says without being decoded.
type header struct {
	// stored is the size before it is turned.
	stored      image.Point
	orientation orientation
	// weight counts against MaxPixels, where decoding takes more than the size suggests.
	weight int
	// colors is nil for sRGB.
	colors *colorspace.Space
}

func (h header) sized(config image.Config, err error) (header, error) {
	h.stored = image.Pt(config.Width, config.Height)
	return h, err
}

var codecs = map[string]codec{
	"image/jpeg": {"JPEG", jpegHeader, decodeJPEG},
	"image/png":  {"PNG", pngHeader, decodePNG},
	"image/webp": {"WebP", webpHeader, decodeWebP},
	"image/heic": {"HEIC", heicHeader, decodeHEIC},
	"image/gif": {
		"GIF", func(file []byte) (header, error) { return header{}.sized(gif.DecodeConfig(bytes.NewReader(file))) },
		func(file []byte, read opener) (image.Image, error) { return gif.Decode(read(file)) },
	},
}

// Picture is an image file whose header has been read and found within the limits.
type Picture struct {
	file  []byte
	codec codec
	header
}

// Open reads the header of a JPEG, PNG, GIF, WebP or HEIC file. Its errors are permanent.
func Open(file []byte) (*Picture, error) {
	if len(file) == 0 {
		return nil, refuse("invalid_image", "the file is empty")
	}
	contentType := TypeOf(file)
	codec, known := codecs[contentType]
	if !known {
		return nil, refuse("unsupported_image", "the file is not a JPEG, PNG, GIF, WebP or HEIC image; it looks like %s", contentType)
	}
	header, err := codec.header(file)
	if err != nil {
		return nil, codec.explain(err)
	}
	width, height := header.stored.X, header.stored.Y
	if width < 1 || height < 1 {
		return nil, refuse("invalid_image", "the %s has no pixels", codec.name)
	}
	if max(width, height) > maxSide || width*height > MaxPixels {
		return nil, refuse("image_too_large", "the image is %d×%d pixels; the limit is %d megapixels and %d a side",
			width, height, MaxPixels/1_000_000, maxSide)
	}
	if header.weight > MaxPixels {
		return nil, refuse("image_too_large", "the limit for a HEIC and each of its parts is %d megapixels, or half that with over 8 bits or full colour detail",
			MaxPixels/1_000_000)
	}
	header.weight = max(header.weight, width*height)
	return &Picture{file, codec, header}, nil
}

// TypeOf tells a file's media type by its first 512 bytes. It also knows what phones save.
func TypeOf(file []byte) string {
	contentType, _, _ := strings.Cut(http.DetectContentType(file), ";")
	return cmp.Or(heifType(file), contentType)
}

// Size is the picture's size when upright.
func (p *Picture) Size() image.Point { return p.orientation.turn(p.stored) }

// IsPhoto reports whether the file is a JPEG or a HEIC, which come out with no transparency.
func (p *Picture) IsPhoto() bool { return p.codec.name == "JPEG" || p.codec.name == "HEIC" }

// Render decodes the picture and scales it to size. With crop, it keeps its
// proportions and loses what overhangs, equally on both sides. Of an
// animation it renders the first frame.
func (p *Picture) Render(ctx context.Context, size image.Point, crop bool) (*image.RGBA, error) {
	pixels := int64(p.weight)
	if err := decoding.Acquire(ctx, pixels); err != nil {
		return nil, err
	}
	// The HEIC decoder cannot be stopped, so it may go on, and hold its pixels, after the job has ended.
	var made *image.RGBA
	finished := make(chan error, 1)
	go func() {
		var err error
		defer func() {
			if cause := recover(); cause != nil {
				err = p.codec.explain(fmt.Errorf("%v", cause))
			}
			decoding.Release(pixels)
			finished <- err
		}()
		made, err = p.render(ctx, size, crop)
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-finished:
		return made, cmp.Or(ctx.Err(), err)
	}
}

func (p *Picture) render(ctx context.Context, size image.Point, crop bool) (*image.RGBA, error) {
	if p.weight > largePixels {
		debug.FreeOSMemory()
		defer debug.FreeOSMemory()
	}
	decoded, err := p.codec.decode(p.file, func(file []byte) io.Reader { return interruptible{ctx, bytes.NewReader(file)} })
	if err != nil {
		return nil, p.codec.explain(err)
	}
	made, err := p.scale(ctx, decoded, size, crop)
	// Converting after the scaling costs a hundredth as much.
	if err == nil && p.colors != nil {
		p.colors.Convert(made)
	}
	return made, err
}

type unsupportedError = jpeg.UnsupportedError

func (c codec) explain(err error) error {
	// The decoders report some early ends only as text.
	for _, sign := range []string{"EOF", "short Huffman data", "not enough", "short chunk"} {
		if strings.Contains(err.Error(), sign) {
			return refuse("invalid_image", "the %s is truncated: its data ends early", c.name)
		}
	}
	if feature, ok := errors.AsType[unsupportedError](err); ok {
		return refuse("unsupported_image", "the %s uses a feature that is not supported: %s", c.name, string(feature))
	}
	return refuse("invalid_image", "the %s is damaged: %v", c.name, err)
}

func refuse(code, format string, args ...any) error {
	return job.Permanent(job.Errorf(code, format, args...))
}

type interruptible struct {
	ctx  context.Context
	from io.Reader
}

func (r interruptible) Read(into []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.from.Read(into)
}
