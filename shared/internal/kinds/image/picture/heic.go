package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"slices"

	"github.com/gen2brain/heic"

	"github.com/sluiceq/sluice/shared/internal/platform/colorspace"
)

var errNoPhoto = errors.New("it describes no picture")

// fullBox is the version and flags with which some properties open.
const fullBox = "\x00\x00\x00\x00"

// heifType tells a file's type by its brands, or gives "" for a file of another family.
func heifType(file []byte) string {
	if len(file) < 12 || string(file[4:8]) != "ftyp" {
		return ""
	}
	for brand := range slices.Chunk(skip(take(file, min(bigEndian(file), 256)), 8), 4) {
		switch string(brand) {
		case "heic", "heix", "heim", "heis":
			return "image/heic"
		case "avif", "avis":
			return "image/avif"
		}
	}
	return ""
}

// heicHeader is not the decoder's, which looks only at a file's first 32 KiB, and gives no colours.
// EXIF does not count: a HEIC says in other ways how it is turned.
func heicHeader(file []byte) (h header, err error) {
	described, err := readHEIF(file)
	if err != nil {
		return h, err
	}
	if chroma, deep := samplingOf(find(described.ofPhoto, "hvcC", "")); chroma == chroma444 && deep {
		return h, unsupportedError("over 8 bits with full colour detail (4:4:4)")
	}
	h.stored, h.orientation, _ = described.geometry()
	h.weight = described.weight()
	profile, coded := described.colors("prof"), described.colors("nclx")
	if profile == nil {
		profile = described.colors("rICC")
	}
	if h.colors = colorspace.OfProfile(profile); profile == nil && len(coded) >= 4 {
		h.colors = colorspace.Coded(bigEndian(coded[:2]), bigEndian(coded[2:4]))
	}
	return h, nil
}

// colors falls back on the tiles', which is where an iPhone states them.
func (h heif) colors(form string) []byte {
	if find(h.ofPhoto, "colr", "") != nil {
		return find(h.ofPhoto, "colr", form)
	}
	if first := find(h.all, "colr", ""); string(take(first, 4)) == form {
		return first[4:]
	}
	return nil
}

// geometry gives the size at which the photo is decoded, and how it must then be turned. Turning it
// would take the decoder a third more memory, so angle, which is a part of the file, is zeroed for that.
func (h heif) geometry() (size image.Point, turn orientation, angle []byte) {
	quarters := 0 // anticlockwise
	for _, p := range h.ofPhoto {
		at := func(i int) int { return bigEndian(skip(p.content, 4*i)) }
		switch {
		case p.name == "ispe":
			size = image.Pt(at(1), at(2))
		case p.name == "clap" && at(1) > 0 && at(3) > 0:
			// A crop that follows the turn needs it done.
			size, quarters, angle = image.Pt((at(0)+at(1)/2)/at(1), (at(2)+at(3)/2)/at(3)), 0, nil
		case p.name == "irot":
			quarters, angle = at(0)%4, p.content
		case p.name == "imir":
			// To mirror after a turn is to turn the other way after mirroring.
			quarters = (4 - quarters) % 4
		}
	}
	return size, orientations[[]int{1, 8, 3, 6}[quarters]], angle
}

const chroma420, chroma444 = 1, 3

// samplingOf reads an hvcC. deep says that samples have over 8 bits.
func samplingOf(config []byte) (chroma byte, deep bool) {
	const chromaAt, depthAt = 16, 17
	if len(config) <= depthAt {
		return 0, false
	}
	return config[chromaAt] & 3, config[depthAt]&7 > 0
}

// weight is the most that any picture in the file takes to decode, in pixels of an ordinary photo.
func (h heif) weight() int {
	pixels, factor := 0, 1
	for _, p := range h.all {
		if p.name == "ispe" && len(p.content) >= 12 {
			pixels = max(pixels, min(bigEndian(p.content[4:]), maxSide)*min(bigEndian(p.content[8:]), maxSide))
		}
		if chroma, deep := samplingOf(p.content); p.name == "hvcC" && (chroma > chroma420 || deep) {
			factor = 2
		}
	}
	return pixels * factor
}

// narrowest is the least width whose rows the decoder lays out rightly. libheif pads a narrower plane to 64 bytes, which it overlooks.
const narrowest = 97

func decodeHEIC(file []byte, _ opener) (image.Image, error) {
	file = bytes.Clone(file)
	// The decoder goes by the first brand alone, and many phones put a general one there.
	copy(file[8:], "heic")
	described, _ := readHEIF(file) // Its header has been read.
	size, _, angle := described.geometry()
	clear(angle)
	decode := decodeWideHEIC
	if size.X < narrowest && heic.Dynamic() != nil {
		decode = decodeNarrowHEIC
	}
	decoded, err := decode(file, described, size)
	// The decoder recodes tiles as it joins them, and gives a picture that is in one piece as it is stored.
	if frame, isYCbCr := decoded.(*image.YCbCr); isYCbCr && find(described.ofPhoto, "hvcC", "") != nil {
		if coded := find(described.ofPhoto, "colr", "nclx"); len(coded) >= 7 {
			codingOf(bigEndian(coded[4:6]), coded[6]>>7 == 1).toJPEGs(frame)
		}
	}
	return decoded, err
}

func decodeWideHEIC(file []byte, _ heif, size image.Point) (image.Image, error) {
	decoded, err := heic.Decode(bytes.NewReader(file))
	if err != nil || decoded.Bounds().Size() != size {
		return nil, errUndecodable
	}
	return decoded, nil
}

var errUndecodable = errors.New("its pictures cannot be decoded")

// decodeNarrowHEIC has the decoder make room for a wider picture, and finds the true rows in what it wrote there.
func decodeNarrowHEIC(file []byte, described heif, size image.Point) (image.Image, error) {
	stated := find(described.ofPhoto, "ispe", fullBox)
	if len(stated) < 8 || find(described.ofPhoto, "clap", "") != nil {
		return nil, unsupportedError("a cropped picture that is under 97 pixels wide")
	}
	binary.BigEndian.PutUint32(stated, 128)
	decoded, _ := heic.Decode(bytes.NewReader(file))
	stride := func(width int) int { return max(64, (width+15)/16*16) }
	switch wide := decoded.(type) {
	case *image.Gray:
		return &image.Gray{Pix: wide.Pix, Stride: stride(size.X), Rect: image.Rectangle{Max: size}}, nil
	case *image.YCbCr:
		written, narrow := slices.Concat(wide.Y, wide.Cb, wide.Cr), image.NewYCbCr(image.Rectangle{Max: size}, wide.SubsampleRatio)
		chromaRows := len(narrow.Cb) / narrow.CStride
		narrow.YStride, narrow.CStride = stride(size.X), stride(narrow.CStride)
		if luma, chroma := narrow.YStride*size.Y, narrow.CStride*chromaRows; wide.Rect.Dy() == size.Y {
			narrow.Y, narrow.Cb, narrow.Cr = written[:luma], written[luma:][:chroma], written[luma+chroma:][:chroma]
			return narrow, nil
		}
	}
	return nil, errUndecodable
}
