package picture

import (
	"encoding/binary"
	"io"
	"iter"
	"slices"
)

// boxes gives the name and content of each box of a HEIF file, or of a box that holds others.
// A box that runs past the end has no name.
func boxes(data []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for len(data) >= 8 {
			size, start := uint64(binary.BigEndian.Uint32(data)), uint64(8)
			if size == 0 {
				size = uint64(len(data))
			} else if size == 1 && len(data) >= 16 {
				size, start = binary.BigEndian.Uint64(data[8:]), 16
			}
			if size < start || size > uint64(len(data)) {
				yield("", data)
				return
			}
			if !yield(string(data[4:8]), data[start:size]) {
				return
			}
			data = data[size:]
		}
	}
}

func box(data []byte, name string) []byte {
	for found, content := range boxes(data) {
		if found == name {
			return content
		}
	}
	return nil
}

type property struct {
	name string
	// content is a part of the file, not a copy.
	content []byte
}

// heif is what a HEIF file says of its pictures: the photo, its tiles, a preview, a depth map.
type heif struct{ all, ofPhoto []property }

// maxProperties is more than a file can refer to.
const maxProperties = 1 << 15

func readHEIF(file []byte) (h heif, err error) {
	meta := skip(box(file, "meta"), 4)
	if meta == nil || box(file, "mdat") == nil && box(file, "") != nil {
		return h, io.ErrUnexpectedEOF
	}
	properties := box(meta, "iprp")
	for name, content := range boxes(box(properties, "ipco")) {
		if len(h.all) < maxProperties {
			h.all = append(h.all, property{name, content})
		}
	}
	photo, links := bigEndian(skip(box(meta, "pitm"), 4)), box(properties, "ipma")
	if len(links) < 8 {
		return h, errNoPhoto
	}
	idBytes, indexBytes := 2+2*min(int(links[0]), 1), 1+int(links[3]&1)
	for entry := links[8:]; len(entry) > idBytes; {
		indexes := take(entry[idBytes+1:], int(entry[idBytes])*indexBytes)
		for index := range slices.Chunk(indexes, indexBytes) {
			// The top bit says whether the property is essential.
			if number := bigEndian(index) &^ (1 << (8*indexBytes - 1)); bigEndian(entry[:idBytes]) == photo && number >= 1 && number <= len(h.all) {
				h.ofPhoto = append(h.ofPhoto, h.all[number-1])
			}
		}
		if entry = entry[idBytes+1+len(indexes):]; h.ofPhoto != nil {
			break
		}
	}
	return h, nil
}

// bigEndian reads a number of up to four bytes.
func bigEndian(data []byte) (number int) {
	for _, b := range take(data, 4) {
		number = number<<8 | int(b)
	}
	return number
}

// find gives the first property of that name whose content opens so, less that opening.
func find(properties []property, name, opening string) []byte {
	for _, p := range properties {
		if p.name == name && string(take(p.content, len(opening))) == opening {
			return p.content[len(opening):]
		}
	}
	return nil
}
