// Package video holds the kind video.transcode, which runs ffmpeg.
package video

import (
	"cmp"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/sluiceq/sluice/shared/internal/kinds/handler"
	"github.com/sluiceq/sluice/shared/internal/kinds/image/picture"
	"github.com/sluiceq/sluice/shared/job"
)

const (
	maxOffset  = 24 * time.Hour
	noFFmpeg   = "video.transcode needs ffmpeg on PATH: install it (apt-get install ffmpeg, brew install ffmpeg) or, when deployed, give the stack an ffmpeg layer"
	inputName  = "input"
	outputName = "output"
	cubeName   = "colors.cube"
)

type input struct {
	Video    string       `json:"video" doc:"A source: MP4, MOV, Matroska, WebM, AVI, MPEG-TS, MPEG-PS, FLV, Ogg, WMV, GIF, MP3, WAV, FLAC or AAC"`
	Preset   presetName   `json:"preset" doc:"mp4 is H.264 and AAC, ready to stream, and webm is VP9 and Opus, both at up to 60 frames a second. m4a and mp3 are the sound alone. gif is up to 30s at 10 frames a second, within 480×480. poster is the frame at start, as a JPEG within 1920×1080"`
	Start    job.Duration `json:"start,omitempty" doc:"Where to begin; the beginning by default"`
	Duration job.Duration `json:"duration,omitempty" doc:"How much to convert; the rest by default"`
}

type output struct {
	job.File
	Width    int          `json:"width,omitempty"`
	Height   int          `json:"height,omitempty"`
	Duration job.Duration `json:"duration,omitempty"`
}

type transcoder struct {
	// program is a name on PATH, or a path.
	program string
	// tempDir is empty for the system's.
	tempDir                       string
	maxInputBytes, maxOutputBytes int64
}

// standard has limits that together fit the 2 GB of a worker's /tmp.
var standard = transcoder{program: "ffmpeg", maxInputBytes: 1 << 30, maxOutputBytes: 768 << 20}

// Kind is the name of the kind.
const Kind = "video.transcode"

// Installed reports whether this process has the ffmpeg that the kind needs.
func Installed() bool { return standard.installed() }

// Transcode returns the kind video.transcode.
func Transcode() job.Definition { return standard.kind() }

func (t transcoder) kind() job.Definition {
	return job.Kind[input, output]{
		Name:        Kind,
		Timeout:     handler.LambdaTimeout,
		MaxAttempts: 3,
		CPUBound:    true,
		Validate:    t.validate,
		Sources:     func(in input) []job.Source { return []job.Source{{Field: "video", URL: in.Video}} },
		Run:         t.run,
	}
}

func (t transcoder) validate(in input) error {
	preset, known := presets[string(in.Preset)]
	start, duration := time.Duration(in.Start), time.Duration(in.Duration)
	switch {
	case in.Video == "":
		return job.Invalid("video", "is required")
	case !known:
		return job.Invalid("preset", "must be one of %s", strings.Join(in.Preset.Choices(), ", "))
	case start < 0 || start > maxOffset:
		return job.Invalid("start", "must be from 0s to %s", job.Duration(maxOffset))
	case duration != 0 && preset.still:
		return job.Invalid("duration", "does not apply to a single frame")
	case duration != 0 && (duration < 100*time.Millisecond || duration > cmp.Or(preset.longest, maxOffset)):
		return job.Invalid("duration", "must be from 100ms to %s", job.Duration(cmp.Or(preset.longest, maxOffset)))
	}
	if !t.installed() {
		return job.Invalid("", noFFmpeg)
	}
	return nil
}

func (t transcoder) installed() bool {
	_, err := exec.LookPath(t.program)
	return err == nil
}

func (t transcoder) run(ctx context.Context, run job.Run, in input) (output, error) {
	dir, release, err := t.workDir()
	if err != nil {
		return output{}, err
	}
	defer release()
	if err := t.download(ctx, run, in.Video, filepath.Join(dir, inputName)); err != nil {
		return output{}, err
	}
	preset := presets[string(in.Preset)]
	part := part{time.Duration(in.Start), cmp.Or(time.Duration(in.Duration), preset.longest)}
	if err := t.convert(ctx, dir, preset, part, run.Progress); err != nil {
		return output{}, err
	}

	made, err := os.Open(filepath.Join(dir, outputName))
	if err != nil {
		return output{}, err
	}
	defer made.Close()
	measured, err := t.measure(ctx, dir)
	if err != nil {
		return output{}, err
	}
	result := output{Width: measured.width, Height: measured.height}
	if !preset.still {
		result.Duration = job.Duration(measured.length)
	}
	result.File, err = run.Save(ctx, preset.contentType, made)
	return result, err
}

// workDir first clears what killed workers left: Lambda keeps /tmp across a crash.
// A folder is locked while it is in use, which may be for a day.
func (t transcoder) workDir() (dir string, release func(), err error) {
	const pattern = "sluice-video-*"
	parent := cmp.Or(t.tempDir, os.TempDir())
	lockOf := func(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }
	earlier, _ := filepath.Glob(filepath.Join(parent, pattern))
	for _, dir := range earlier {
		// A new one may be yet to be locked.
		if info, err := os.Lstat(dir); err == nil && info.IsDir() && time.Since(info.ModTime()) > time.Minute {
			lock := lockOf(dir)
			if free, _ := lock.TryLock(); free {
				_ = os.RemoveAll(dir) // it may be another user's
			}
			_ = lock.Close()
		}
	}
	if dir, err = os.MkdirTemp(parent, pattern); err != nil {
		return "", nil, err
	}
	lock := lockOf(dir)
	release = func() {
		_ = os.RemoveAll(dir)
		_ = lock.Close()
	}
	if err := lock.Lock(); err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}

// download gives ffmpeg a file: most formats cannot be read without seeking.
func (t transcoder) download(ctx context.Context, run job.Run, source, path string) error {
	content, err := run.Open(ctx, source, t.maxInputBytes)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	size, err := io.Copy(file, content)
	head := make([]byte, headBytes) // What the file does not fill reads as zeros.
	_, _ = file.ReadAt(head, 0)
	looksLike := picture.TypeOf(head)
	switch err = cmp.Or(err, file.Close()); {
	case err != nil:
		return err
	case size == 0:
		return refuse("invalid_video", "video: the file is empty")
	case slices.Contains([]string{"image/jpeg", "image/png", "image/webp", "image/heic", "image/avif"}, looksLike):
		return refuse("unsupported_video", "video: the file is a still picture (%s), not a video: use image.thumbnail", looksLike)
	case lacksItsEnd(head, size):
		return errTruncated
	}
	return nil
}

func refuse(code, format string, args ...any) error {
	return job.Permanent(job.Errorf(code, format, args...))
}
