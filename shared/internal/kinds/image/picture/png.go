package picture

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"image"
	"image/png"
	"io"

	"github.com/sluiceq/sluice/shared/internal/platform/colorspace"
)

// pngEnd is the last chunk of every PNG.
const pngEnd = "\x00\x00\x00\x00IEND\xae\x42\x60\x82"

func pngChunk(file []byte, name string) []byte {
	for rest := skip(file, 8); len(rest) >= 8; rest = skip(rest, 12+int(binary.BigEndian.Uint32(rest))) {
		if string(rest[4:8]) == name {
			return take(rest[8:], int(binary.BigEndian.Uint32(rest)))
		}
	}
	return nil
}

func pngHeader(file []byte) (header, error) {
	h := header{orientation: orientationOf(pngChunk(file, "eXIf"))}
	_, packed, _ := bytes.Cut(pngChunk(file, "iCCP"), []byte{0})
	if points := pngChunk(file, "cICP"); len(points) >= 2 {
		h.colors = colorspace.Coded(int(points[0]), int(points[1]))
	} else if unpacked, err := zlib.NewReader(bytes.NewReader(skip(packed, 1))); err == nil {
		profile, _ := io.ReadAll(io.LimitReader(unpacked, colorspace.MaxProfileBytes)) // What is damaged is passed over.
		h.colors = colorspace.OfProfile(profile)
	}
	return h.sized(png.DecodeConfig(bytes.NewReader(file)))
}

// decodePNG supplies the last chunk, for a file that is whole but for that.
func decodePNG(file []byte, read opener) (image.Image, error) {
	if bytes.Contains(file, []byte(pngEnd)) {
		return png.Decode(read(file))
	}
	decoded, err := png.Decode(io.MultiReader(read(file), bytes.NewReader([]byte(pngEnd))))
	if err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	return decoded, nil
}
