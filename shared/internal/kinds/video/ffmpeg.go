package video

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

const (
	// containers hold their own media. Playlists, concat scripts and image
	// sequences name other files, and are left out for that reason.
	containers = "mov,matroska,avi,mpegts,mpeg,flv,ogg,asf,gif,mp3,wav,flac,aac"
	// maxFramePixels admits 4K, and keeps a decoder's frames within the worker's memory.
	maxFramePixels = 4096 * 3072
)

// These exit codes say nothing about the file.
const (
	killed      = -1
	notLoaded   = 127
	interrupted = 255
)

// part is the stretch of the source to convert. A zero length runs to its end.
type part struct{ start, length time.Duration }

// guards come before any source.
var guards = []string{"-format_whitelist", containers, "-max_pixels", strconv.Itoa(maxFramePixels)}

func (t transcoder) arguments(preset preset, part part, source footage) []string {
	seconds := func(d time.Duration) string { return strconv.FormatFloat(d.Seconds(), 'f', 3, 64) }
	before, after, filters := []string{"-progress", "pipe:2"}, strings.Fields(preset.options), source.filters(preset)
	if part.start > 0 {
		// The filters drop what precedes the start. ffmpeg would also drop the frame that is showing then.
		before = append(before, "-noaccurate_seek", "-ss", seconds(part.start))
	}
	if part.length > 0 {
		after, filters = append(after, "-t", seconds(part.length)), filters+",trim=end="+seconds(part.length)
	}
	if preset.track == "video" {
		after = append(after, "-vf", filters+preset.after)
	}
	return slices.Concat(before, guards,
		// A phone's metadata says where the video was taken.
		[]string{"-i", inputName, "-map_metadata", "-1", "-map_chapters", "-1"},
		after, []string{"-fs", strconv.FormatInt(t.maxOutputBytes, 10), outputName})
}

// convert makes the output file in dir from the input file there.
func (t transcoder) convert(ctx context.Context, dir string, preset preset, part part, progress func(float64)) error {
	// What is wrong with the file shows when it is converted.
	var source footage
	if preset.track == "video" {
		if _, err := t.ffmpeg(ctx, dir, append(slices.Clone(guards), "-i", inputName), source.read); err != nil {
			return err
		}
	}
	if colors := source.wideColors(); colors != nil {
		if err := os.WriteFile(filepath.Join(dir, cubeName), colors.Cube(), 0o600); err != nil {
			return err
		}
	}
	report := &report{track: preset.track, part: part, progress: progress, faults: map[fault]bool{}}
	failed, err := t.ffmpeg(ctx, dir, t.arguments(preset, part, source), report.read)
	if err != nil {
		return err
	}
	// At the limit ffmpeg just stops, and calls that success.
	if made, err := os.Stat(filepath.Join(dir, outputName)); err == nil && made.Size() >= t.maxOutputBytes {
		return refuse("output_too_large",
			"the result would be over %d MiB: choose a smaller preset, or split the work with start and duration", t.maxOutputBytes>>20)
	}
	return report.verdict(failed)
}

// measure describes the output file. Given nothing to write, ffmpeg does so
// and fails; that spares a Lambda layer the size of ffprobe.
func (t transcoder) measure(ctx context.Context, dir string) (media, error) {
	var made media
	_, err := t.ffmpeg(ctx, dir, []string{"-i", outputName}, made.read)
	return made, err
}

// ffmpeg passes each line of the program's log to read. The error is for a run
// that did not reach its own end, and is worth a retry.
func (t transcoder) ffmpeg(ctx context.Context, dir string, arguments []string, read func(line string)) (failed bool, err error) {
	// To the kernel, the parent is the thread that started the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	command, log, err := t.start(ctx, dir, arguments, dieWithParent())
	if errors.Is(err, syscall.EPERM) {
		// Lambda's sandbox refuses that. There a worker's death ends all its processes anyway.
		command, log, err = t.start(ctx, dir, arguments, nil)
	}
	if err != nil {
		return true, cmp.Or(ctx.Err(), job.Errorf("ffmpeg_failed", "ffmpeg did not start: %v", err))
	}
	// If ffmpeg is a wrapper script, its child could hold the pipe open.
	defer context.AfterFunc(ctx, func() { log.Close() })()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		read(lines.Text())
	}
	_, _ = io.Copy(io.Discard, log) // what follows an overlong line
	err = command.Wait()
	if ctx.Err() != nil {
		return true, ctx.Err()
	}
	switch command.ProcessState.ExitCode() {
	case killed, interrupted, notLoaded:
		return true, job.Errorf("ffmpeg_failed", "ffmpeg was stopped: %v", err)
	}
	return err != nil, nil
}

func (t transcoder) start(ctx context.Context, dir string, arguments []string, attributes *syscall.SysProcAttr) (*exec.Cmd, io.ReadCloser, error) {
	always := []string{"-nostdin", "-hide_banner", "-nostats", "-loglevel", "level+info", "-protocol_whitelist", "file"}
	command := exec.CommandContext(ctx, t.program, slices.Concat(always, arguments)...)
	command.Dir, command.SysProcAttr = dir, attributes
	// A program that parses strangers' files gets none of the worker's secrets.
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	log, err := command.StderrPipe()
	if err != nil {
		return nil, nil, err
	}
	return command, log, command.Start()
}
