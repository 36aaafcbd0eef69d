package picture

import (
	"bytes"
	"encoding/binary"
	"image"
	"io"
	"iter"

	// Go's own decoder, with more of the ways to sample colour.
	"github.com/kovidgoyal/imaging/jpeg"

	"github.com/sluiceq/sluice/shared/internal/platform/colorspace"
)

const (
	markerStart, startOfScan = 0xff, 0xda
	endOfImage               = "\xff\xd9"
	iccPrefix                = "ICC_PROFILE\x00"
)

// jpegSegments gives the marker and content of each segment up to the first scan, whose content is the rest of the file.
func jpegSegments(file []byte) iter.Seq2[byte, []byte] {
	return func(yield func(byte, []byte) bool) {
		for rest := skip(file, 2); len(rest) >= 4 && rest[0] == markerStart; {
			switch size := 2 + int(binary.BigEndian.Uint16(rest[2:])); {
			case rest[1] == markerStart:
				rest = rest[1:]
			case rest[1] == startOfScan:
				yield(startOfScan, rest)
				return
			case yield(rest[1], skip(take(rest, size), 4)):
				rest = skip(rest, size)
			default:
				return
			}
		}
	}
}

func jpegHeader(file []byte) (h header, err error) {
	const app1, app2 = 0xe1, 0xe2
	var exif, profile []byte
	for marker, content := range jpegSegments(file) {
		if marker == app1 && exif == nil && bytes.HasPrefix(content, []byte(exifPrefix)) {
			exif = content
		}
		if isFrame := marker >= 0xc0 && marker <= 0xc2; isFrame && colorIsFinerThanLuma(content) {
			return h, unsupportedError("colour that is sampled more finely than brightness")
		}
		// A long profile comes in numbered pieces.
		if piece, is := bytes.CutPrefix(content, []byte(iccPrefix)); marker == app2 && is {
			profile = append(profile, skip(piece, 2)...)
		}
	}
	h.orientation, h.colors = orientationOf(exif), colorspace.OfProfile(profile)
	return h.sized(jpeg.DecodeConfig(bytes.NewReader(file)))
}

// colorIsFinerThanLuma finds what the decoder would misread, and call damaged.
func colorIsFinerThanLuma(frame []byte) bool {
	const firstSampling, componentSize = 7, 3
	for at := firstSampling + componentSize; at < len(frame); at += componentSize {
		if frame[at]>>4 > frame[firstSampling]>>4 || frame[at]&15 > frame[firstSampling]&15 {
			return true
		}
	}
	return false
}

// decodeJPEG supplies the end marker, which some cameras leave out.
func decodeJPEG(file []byte, read opener) (image.Image, error) {
	for marker, scans := range jpegSegments(file) {
		if marker != startOfScan || bytes.Contains(scans, []byte(endOfImage)) {
			continue
		}
		decoded, err := jpeg.Decode(io.MultiReader(read(file), bytes.NewReader([]byte(endOfImage))))
		if err != nil || !reachesFullDetail(scans) {
			return nil, io.ErrUnexpectedEOF
		}
		return decoded, nil
	}
	return jpeg.Decode(read(file))
}

// reachesFullDetail is false for a progressive file that was cut between two scans, and would decode as a blur.
func reachesFullDetail(scans []byte) bool {
	const lastCoefficient = 63
	finished := map[byte]bool{}
	for _, scan := range bytes.Split(scans, []byte{markerStart, startOfScan})[1:] {
		if len(scan) < 3 || len(scan) < 6+2*int(scan[2]) {
			return false
		}
		components, band := scan[3:][:2*int(scan[2])], scan[3+2*int(scan[2]):]
		for i := 0; i < len(components); i += 2 {
			finished[components[i]] = finished[components[i]] || band[1] == lastCoefficient && band[2]&0x0f == 0
		}
	}
	for _, whole := range finished {
		if !whole {
			return false
		}
	}
	return true
}
