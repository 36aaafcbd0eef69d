package journal

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
)

// A file is one line with the format's name and version, and then frames:
//
//	the first  the offset at which the snapshot ends
//	snapshot   what was stored when the file was made
//	the rest   one for each sync since, so only the last can be incomplete
//
// A frame is its content's length (8 bytes), the content's CRC-32C (4), the
// CRC-32C of those 12 bytes (4), and the content. Numbers are big-endian.
const (
	formatName    = "sluice-journal "
	formatVersion = 1
	frameHead     = 16
)

// MakeTable builds this table once. At start-up it would slow the functions, which have no journal.
func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

func frame(content []byte) []byte {
	framed := binary.BigEndian.AppendUint64(make([]byte, 0, frameHead+len(content)), uint64(len(content)))
	framed = binary.BigEndian.AppendUint32(framed, checksum(content))
	framed = binary.BigEndian.AppendUint32(framed, checksum(framed))
	return append(framed, content...)
}

func fileHead(snapshotEnd int64) []byte {
	return append(fmt.Appendf(nil, "%s%d\n", formatName, formatVersion), frame(binary.BigEndian.AppendUint64(nil, uint64(snapshotEnd)))...)
}

type frameState int

const (
	whole frameState = iota
	// short is a frame that the file ends in.
	short
	garbled
)

func readFrame(data []byte) (content []byte, state frameState) {
	if len(data) < frameHead {
		return nil, short
	}
	if checksum(data[:12]) != binary.BigEndian.Uint32(data[12:]) {
		return nil, garbled
	}
	length := binary.BigEndian.Uint64(data)
	if length > uint64(len(data)-frameHead) {
		return nil, short
	}
	if content = data[frameHead:][:length]; checksum(content) != binary.BigEndian.Uint32(data[8:]) {
		return nil, garbled
	}
	return content, whole
}

func holdsAFrame(data []byte) bool {
	for at := range data {
		if _, state := readFrame(data[at:]); state == whole {
			return true
		}
	}
	return false
}

// read passes each frame's content to replay, and gives the length of the file less a cut-off last write.
func read(file []byte, replay func([]byte) error) (end int, err error) {
	line, frames, _ := bytes.Cut(file, []byte("\n"))
	number, named := bytes.CutPrefix(line, []byte(formatName))
	version, err := strconv.Atoi(string(number))
	if !named || err != nil {
		return 0, damageInSnapshot(0)
	}
	if version != formatVersion {
		return 0, fmt.Errorf("it has format %d, and this release reads only format %d: run the release that wrote it", version, formatVersion)
	}
	end = len(line) + 1
	first, _ := readFrame(frames)
	if len(first) != 8 {
		return 0, damageInSnapshot(end)
	}
	snapshotEnd := binary.BigEndian.Uint64(first)

	for end += frameHead + len(first); ; {
		content, state := readFrame(file[end:])
		switch {
		case state == whole:
			if err := replay(content); err != nil {
				return 0, fmt.Errorf("the write at byte %d cannot be repeated: %w", end, err)
			}
			end += frameHead + len(content)
		case uint64(end) < snapshotEnd:
			return 0, damageInSnapshot(end)
		// A power cut can garble the last frame too. But one with another after it had been synced.
		case state == garbled && holdsAFrame(file[end:]):
			return 0, fmt.Errorf("it is damaged at byte %d, and was left as it is. Restore it from a backup, or give up the later writes by cutting it to %[1]d bytes", end)
		default:
			return end, nil
		}
	}
}

func damageInSnapshot(at int) error {
	return fmt.Errorf("it is damaged at byte %d, and was left as it is. Restore it from a backup, or move it away to start with no data", at)
}
