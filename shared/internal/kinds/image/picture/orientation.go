package picture

import (
	"bytes"
	"encoding/binary"
	"image"
)

// orientation takes stored pixels to upright ones: first the swap of the
// axes, then the flips.
type orientation struct{ swap, flipX, flipY bool }

// orientations is indexed by the value of the EXIF tag.
var orientations = [...]orientation{
	2: {flipX: true},
	3: {flipX: true, flipY: true},
	4: {flipY: true},
	5: {swap: true},
	6: {swap: true, flipX: true},
	7: {swap: true, flipX: true, flipY: true},
	8: {swap: true, flipY: true},
}

func (o orientation) turn(size image.Point) image.Point {
	if o.swap {
		return image.Pt(size.Y, size.X)
	}
	return size
}

// steps says where in upright.Pix the first stored pixel belongs, and how far
// from it the next one in its row and in its column.
func (o orientation) steps(upright *image.RGBA) (first, nextInRow, nextInColumn int) {
	right, down := 4, upright.Stride
	if o.flipX {
		first, right = first+right*(upright.Rect.Dx()-1), -right
	}
	if o.flipY {
		first, down = first+down*(upright.Rect.Dy()-1), -down
	}
	if o.swap {
		return first, down, right
	}
	return first, right, down
}

const exifPrefix = "Exif\x00\x00"

// orientationOf reads the one tag that matters here. Like a browser, it takes
// damaged EXIF data to mean upright.
func orientationOf(exif []byte) orientation {
	const orientationTag, entrySize = 0x0112, 12
	tiff := bytes.TrimPrefix(exif, []byte(exifPrefix))
	if len(tiff) < 8 {
		return orientation{}
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := skip(tiff, int(order.Uint32(tiff[4:])))
	if len(directory) < 2 {
		return orientation{}
	}
	entries := directory[2:]
	for left := order.Uint16(directory); left > 0 && len(entries) >= entrySize; left-- {
		if value := int(order.Uint16(entries[8:])); order.Uint16(entries) == orientationTag && value < len(orientations) {
			return orientations[value]
		}
		entries = entries[entrySize:]
	}
	return orientation{}
}

func skip(data []byte, count int) []byte { return data[min(count, len(data)):] }

func take(data []byte, count int) []byte { return data[:min(count, len(data))] }
