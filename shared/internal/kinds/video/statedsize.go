package video

import (
	"bytes"
	"encoding/binary"
	"math"
)

const (
	// headBytes holds the header of each format below.
	headBytes = 64 << 10
	// sizeSlack is for writers that count a header once too often.
	sizeSlack = 64
	// A WAV that was written to a pipe states about 2 or 4 GiB.
	unknownWAVSize = 0x7FF00000
)

var (
	asfHeader         = []byte("\x30\x26\xB2\x75\x8E\x66\xCF\x11\xA6\xD9\x00\xAA\x00\x62\xCE\x6C")
	asfFileProperties = []byte("\xA1\xDC\xAB\x8C\x47\xA9\xCF\x11\x8E\xE4\x00\xC0\x0C\x20\x53\x65")
	flvFileSize       = []byte("\x00\x08filesize\x00")
)

// lacksItsEnd reports whether a file is smaller than its header says. For these
// formats ffmpeg takes whatever is there for the whole, and does not complain.
func lacksItsEnd(head []byte, size int64) bool { return statedSize(head) > uint64(size)+sizeSlack }

// statedSize is zero where the file states none.
func statedSize(head []byte) uint64 {
	switch magic := string(head[:4]); {
	case magic == "RIFF":
		size := binary.LittleEndian.Uint32(head[4:])
		if size == math.MaxUint32 || string(head[8:12]) == "WAVE" && size >= unknownWAVSize {
			return 0
		}
		return uint64(size) + 8
	case magic == "RF64":
		if size := binary.LittleEndian.Uint64(head[20:]); size < math.MaxInt64 {
			return size + 8
		}
	case magic == "FLV\x01":
		if _, value, _ := bytes.Cut(head, flvFileSize); len(value) >= 8 {
			return uint64(max(0, math.Float64frombits(binary.BigEndian.Uint64(value))))
		}
	case bytes.HasPrefix(head, asfHeader):
		const sizeAt, flagsAt, broadcast = 24, 72, 1
		if _, fields, _ := bytes.Cut(head, asfFileProperties); len(fields) > flagsAt && fields[flagsAt]&broadcast == 0 {
			return binary.LittleEndian.Uint64(fields[sizeAt:])
		}
	}
	return 0
}
