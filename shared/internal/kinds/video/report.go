package video

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// fault is a complaint of ffmpeg's that has a cause worth naming.
type fault int

const (
	diskFull fault = iota
	noEncoder
	otherFormat
	frameTooLarge
	noIndex
	noTrack
	endsEarly
	nothingWritten
	packetCut
	lengthGuessed
)

// shortSlack is how far a result may fall short of a stated length: encoders work in whole frames.
const shortSlack = 500 * time.Millisecond

var errTruncated = refuse("invalid_video", "video: the file is truncated: its data ends early")

var signs = []struct {
	text  string
	fault fault
}{
	{"No space left on device", diskFull},
	{"Unknown encoder", noEncoder},
	{"Unrecognized option", noEncoder},
	{"No such filter", noEncoder},
	{"not on whitelist", otherFormat},
	{"Not detecting m3u8", otherFormat},
	{"exceeds specified max pixel count", frameTooLarge},
	{"moov atom not found", noIndex},
	{"matches no streams", noTrack},
	{"partial file", endsEarly},
	{"File ended prematurely", endsEarly},
	{"Output file is empty", nothingWritten},
	{"Packet corrupt", packetCut},
	{"Estimating duration from bitrate", lengthGuessed},
}

// media is what ffmpeg's log says of the file that it opened.
type media struct {
	// length is zero if the file does not state one.
	length time.Duration
	footage
}

func (m *media) read(line string) {
	var hours, minutes, seconds float64
	if _, err := fmt.Sscanf(line, "[info] Duration: %f:%f:%f,", &hours, &minutes, &seconds); err == nil {
		m.length = time.Duration((hours*3600 + minutes*60 + seconds) * float64(time.Second)).Round(time.Millisecond)
	}
	m.footage.read(line)
}

// report gathers what the log of a conversion says. The log quotes the file's
// metadata, so none of its text is passed on.
type report struct {
	track    string
	part     part
	progress func(float64)

	media
	format  string
	written time.Duration
	faults  map[fault]bool
}

func (r *report) read(line string) {
	if micros, ok := strings.CutPrefix(line, "out_time_us="); ok {
		r.advance(micros)
	}
	r.media.read(line)
	if rest, ok := strings.CutPrefix(line, "[info] Input #0, "); ok && r.format == "" {
		r.format, _, _ = strings.Cut(rest, ",")
	}
	// Metadata is logged as info, and its further lines are indented.
	if strings.HasPrefix(line, "[") && !strings.HasPrefix(line, "[info]") {
		for _, sign := range signs {
			r.faults[sign.fault] = r.faults[sign.fault] || strings.Contains(line, sign.text)
		}
	}
}

func (r *report) advance(micros string) {
	count, err := strconv.ParseInt(micros, 10, 64)
	if err != nil || count <= r.written.Microseconds() {
		return
	}
	r.written = time.Duration(count) * time.Microsecond
	if expected := r.expected(); expected > 0 {
		// The last hundredth is storing the file.
		r.progress(min(0.99, r.written.Seconds()/expected.Seconds()))
	}
}

// expected is how long the result should be, if that is known.
func (r *report) expected() time.Duration {
	if rest := r.length - r.part.start; r.part.length == 0 || r.length > 0 && rest <= r.part.length {
		return rest
	}
	return r.part.length
}

// fellShort is for the formats that state only a duration. Where there are
// several tracks, the chosen one may rightly end before it.
func (r *report) fellShort() bool {
	telling := r.format == "mp3" || r.format == "flac" || r.format == "flv" && r.faults[packetCut]
	return telling && r.length > 0 && !r.faults[lengthGuessed] && r.written > 0 && r.written < r.expected()-shortSlack
}

// verdict does not trust the exit status alone: ffmpeg succeeds on half a
// file, and on no frames at all.
func (r *report) verdict(failed bool) error {
	switch {
	case r.faults[diskFull]:
		return job.Errorf("disk_full", "the worker's temporary folder is full")
	case r.faults[noEncoder]:
		return refuse("ffmpeg_unsuitable", "this ffmpeg lacks an encoder, filter or option that the job needs: use a full build, 4.4 or later")
	case r.faults[otherFormat]:
		return refuse("unsupported_video", "video: the file is not in a supported format; playlists and files that name other files are refused")
	case r.faults[frameTooLarge]:
		return refuse("video_too_large", "video: its frames are over the limit of %d pixels (4K)", maxFramePixels)
	// A browser's recording states no length, and often stops in mid-frame.
	case r.faults[noIndex], r.faults[endsEarly] && r.length > 0, r.fellShort():
		return errTruncated
	case r.faults[noTrack]:
		return refuse("invalid_video", "video: the file has no %s track", r.track)
	case r.length > 0 && r.part.start >= r.length:
		return refuse("invalid_input", "start: the video is only %s long", job.Duration(r.length))
	case r.faults[nothingWritten] && (!failed || r.part.start > 0):
		return refuse("invalid_video", "video: the file has no %s from %s on", r.track, job.Duration(r.part.start))
	case failed:
		return refuse("invalid_video", "video: the file is damaged, or is not video or audio that ffmpeg can decode")
	}
	return nil
}
