package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"slices"

	"golang.org/x/image/webp"

	"github.com/sluiceq/sluice/shared/internal/platform/colorspace"
)

const (
	riffHeaderSize  = 12
	frameHeaderSize = 16
)

func webpHeader(file []byte) (header, error) {
	chunks := skip(file, riffHeaderSize)
	h := header{orientation: orientationOf(riffChunk(chunks, "EXIF")), colors: colorspace.OfProfile(riffChunk(chunks, "ICCP"))}
	return h.sized(webp.DecodeConfig(bytes.NewReader(file)))
}

// decodeWebP adds what x/image/webp lacks: animations and true colours.
func decodeWebP(file []byte, read opener) (image.Image, error) {
	if len(file) < 8+int(binary.LittleEndian.Uint32(file[4:])) {
		return nil, io.ErrUnexpectedEOF
	}
	var offset image.Point
	if frame := riffChunk(file[riffHeaderSize:], "ANMF"); len(frame) > frameHeaderSize {
		canvas, err := webp.DecodeConfig(bytes.NewReader(file))
		if err != nil {
			return nil, err
		}
		// Only the canvas has been held against the pixel limit.
		if uint24(frame[6:]) >= canvas.Width || uint24(frame[9:]) >= canvas.Height {
			return nil, errFrameOverhangs
		}
		file, offset = stillOf(frame), image.Pt(2*uint24(frame), 2*uint24(frame[3:]))
	}
	decoded, err := webp.Decode(read(file))
	switch frame := decoded.(type) {
	case *image.YCbCr:
		webpCoding.toJPEGs(frame)
		frame.Rect = frame.Rect.Add(offset)
	case *image.NYCbCrA:
		webpCoding.toJPEGs(&frame.YCbCr)
		frame.Rect = frame.Rect.Add(offset)
	case *image.NRGBA:
		frame.Rect = frame.Rect.Add(offset)
	}
	return decoded, err
}

var errFrameOverhangs = errors.New("a frame is larger than the animation")

// stillOf wraps a frame of an animation as a WebP file of its own.
func stillOf(frame []byte) []byte {
	const hasAlpha = 1 << 4
	size, chunks := frame[6:12], frame[frameHeaderSize:]
	var flags byte
	if riffChunk(chunks, "ALPH") != nil {
		flags = hasAlpha
	}
	body := slices.Concat([]byte("WEBPVP8X\x0a\x00\x00\x00"), []byte{flags, 0, 0, 0}, size, chunks)
	return append(binary.LittleEndian.AppendUint32([]byte("RIFF"), uint32(len(body))), body...)
}

// riffChunk returns the first whole chunk of that name, or nil.
func riffChunk(chunks []byte, name string) []byte {
	for len(chunks) >= 8 {
		size := int(binary.LittleEndian.Uint32(chunks[4:]))
		if string(chunks[:4]) == name && 8+size <= len(chunks) {
			return chunks[8 : 8+size]
		}
		chunks = skip(chunks, 8+size+size%2)
	}
	return nil
}

func uint24(from []byte) int { return int(from[0]) | int(from[1])<<8 | int(from[2])<<16 }
