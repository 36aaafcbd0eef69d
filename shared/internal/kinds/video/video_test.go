package video

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image/jpeg"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

const source = "sluice://files/clip"

// generate returns the file that ffmpeg writes, given the space-separated options.
func generate(t *testing.T, name, options string) []byte {
	t.Helper()
	kit.Needs(t, "ffmpeg", "ffmpeg")
	path := filepath.Join(t.TempDir(), name)
	if log, err := exec.Command("ffmpeg", append(strings.Fields("-v error "+options), path)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, log)
	}
	file, err := os.ReadFile(path)
	kit.Check(t, err)
	return file
}

const twoSeconds = "-f lavfi -i testsrc=s=160x120:r=10:d=2 -f lavfi -i sine=d=2 "

// describe decodes a whole file, and returns what ffmpeg says of it.
func describe(t *testing.T, file []byte) string {
	t.Helper()
	log, err := exec.Command("ffmpeg", "-hide_banner", "-xerror", "-i", kit.TempFile(t, "made", file), "-f", "null", "-").CombinedOutput()
	if err != nil {
		t.Fatalf("the result does not play: %v: %s", err, log)
	}
	description, _, _ := strings.Cut(string(log), "Stream mapping")
	return description
}

// attempt also checks that no temporary file outlives the handler.
func attempt(ctx context.Context, t *testing.T, with transcoder, run job.Run, input []byte) (output, error) {
	t.Helper()
	with.tempDir = t.TempDir()
	result, err := with.kind().Untyped().Run(ctx, run, input)
	if left, _ := os.ReadDir(with.tempDir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	var out output
	if err == nil {
		err = json.Unmarshal(result, &out)
	}
	return out, err
}

func request(fields string) []byte { return fmt.Appendf(nil, `{"video":%q,%s}`, source, fields) }

func runOn(file []byte) *jobtest.Run { return &jobtest.Run{Files: map[string][]byte{source: file}} }

func transcode(t *testing.T, file []byte, fields string) (output, *jobtest.Run) {
	t.Helper()
	run := runOn(file)
	out, err := attempt(t.Context(), t, standard, run, request(fields))
	kit.Check(t, err)
	return out, run
}

func wantAbout(t *testing.T, got job.Duration, want time.Duration) {
	t.Helper()
	if (time.Duration(got) - want).Abs() > 150*time.Millisecond {
		t.Errorf("the duration is %s, want about %s", got, want)
	}
}

func TestEveryPresetMakesAFileThatPlays(t *testing.T) {
	t.Parallel()
	clip := generate(t, "clip.mov", twoSeconds+"-metadata location=+37.5+127.0/ -metadata title=private")
	h264 := []string{"Video: h264", "yuv420p", "Audio: aac"}
	streams := map[string][]string{
		"mp4-480p": h264, "mp4-720p": h264, "mp4-1080p": h264, "webm-720p": {"Video: vp9", "Audio: opus"},
		"m4a": {"Audio: aac"}, "mp3": {"Audio: mp3"}, "gif": {"Video: gif"}, "poster": {"Video: mjpeg"},
	}
	for name, preset := range presets {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			out, run := transcode(t, clip, fmt.Sprintf(`"preset":%q`, name))
			description := describe(t, run.Saved)
			for _, want := range streams[name] {
				if !strings.Contains(description, want) {
					t.Errorf("no %q in %s", want, description)
				}
			}
			hasPicture := preset.track == "video"
			if len(streams[name]) == 0 || strings.Contains(description, "Video:") != hasPicture || (out.Width == 160 && out.Height == 120) != hasPicture {
				t.Errorf("%+v: %s", out, description)
			}
			if strings.Contains(description, "location") || strings.Contains(description, "private") {
				t.Errorf("metadata was kept: %s", description)
			}
			if !preset.still {
				wantAbout(t, out.Duration, 2*time.Second)
			}
		})
	}
}

func TestDocumentedExampleRuns(t *testing.T) {
	t.Parallel()
	example := kit.ExampleInput(t, "reference/kinds-media.md", "video.transcode")
	clip := generate(t, "clip.mp4", "-f lavfi -i testsrc=s=1920x1080:r=2:d=1 -preset ultrafast")
	run := &jobtest.Run{Files: map[string][]byte{Transcode().Untyped().Sources(example)[0].URL: clip}}
	out, err := attempt(t.Context(), t, standard, run, example)
	if err != nil || out.Width != 1280 || out.Height != 720 || out.ContentType != "video/mp4" {
		t.Fatalf("%+v, %v", out, err)
	}
}

func TestPictureKeepsItsShape(t *testing.T) {
	t.Parallel()
	for options, want := range map[string]string{
		"testsrc=s=720x1280":               "480x852",
		"testsrc=s=161x121":                "160x120",
		"testsrc=s=160x120,setsar=2":       "320x120",
		"testsrc=s=2000x100 -pix_fmt gray": "854x42",
	} {
		t.Run(options, func(t *testing.T) {
			t.Parallel()
			out, run := transcode(t, generate(t, "clip.mkv", "-f lavfi -i "+options+" -frames:v 2 -c:v ffv1"), `"preset":"mp4-480p"`)
			if got := fmt.Sprintf("%dx%d", out.Width, out.Height); got != want || !strings.Contains(describe(t, run.Saved), want) {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
}

func TestPhoneVideoComesOutUpright(t *testing.T) {
	t.Parallel()
	clip := generate(t, "clip.mp4", twoSeconds)
	// ffmpeg's option for this differs between versions, so the track's matrix is set by hand.
	matrix := clip[bytes.Index(clip, []byte("tkhd"))+44:]
	copy(matrix, "\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\xff\xff\x00\x00\x00\x00\x00\x00")
	out, run := transcode(t, clip, `"preset":"mp4-720p"`)
	if description := describe(t, run.Saved); out.Width != 120 || out.Height != 160 || strings.Contains(description, "rotation") {
		t.Errorf("%+v: %s", out, description)
	}
}

func TestCommonContainersAreRead(t *testing.T) {
	t.Parallel()
	for _, extension := range []string{"webm", "avi", "ts", "mpg", "flv", "ogv", "wmv", "gif", "mp3", "wav", "flac", "aac"} {
		t.Run(extension, func(t *testing.T) {
			t.Parallel()
			preset := "mp4-480p"
			if slices.Contains([]string{"mp3", "wav", "flac", "aac"}, extension) {
				preset = "m4a"
			}
			out, _ := transcode(t, generate(t, "clip."+extension, twoSeconds+"-r 25"), fmt.Sprintf(`"preset":%q`, preset))
			wantAbout(t, out.Duration, 2*time.Second)
		})
	}
}

func TestStartAndDurationChooseThePart(t *testing.T) {
	t.Parallel()
	clip := generate(t, "clip.mp4", "-f lavfi -i color=red:s=64x64:r=10:d=2[a];color=blue:s=64x64:r=10:d=38[b];[a][b]concat")
	_, run := transcode(t, clip, `"preset":"poster","start":"2.5s"`)
	poster, err := jpeg.Decode(bytes.NewReader(run.Saved))
	kit.Check(t, err)
	if red, _, blue, _ := poster.At(32, 32).RGBA(); red > 0x1000 || blue < 0xf000 {
		t.Errorf("the poster is %v, want blue", poster.At(32, 32))
	}
	out, _ := transcode(t, clip, `"preset":"mp4-480p","start":"1s","duration":"3s"`)
	wantAbout(t, out.Duration, 3*time.Second)
	out, _ = transcode(t, clip, `"preset":"gif"`)
	wantAbout(t, out.Duration, 30*time.Second)
}

func TestBadFileFailsOnceWithItsCause(t *testing.T) {
	t.Parallel()
	mp4 := generate(t, "clip.mp4", twoSeconds)
	half := func(file []byte) []byte { return file[:len(file)*2/3] }
	other := kit.TempFile(t, "other.ts", generate(t, "other.ts", twoSeconds))
	const video = `"preset":"mp4-480p"`
	for name, c := range map[string]struct {
		file                []byte
		fields, code, cause string
	}{
		"empty":          {[]byte{}, video, "invalid_video", "empty"},
		"web page":       {[]byte("<html>Not found</html>"), video, "invalid_video", "not video or audio"},
		"no index":       {half(mp4), video, "invalid_video", "truncated"},
		"half an mp4":    {half(generate(t, "clip.mp4", twoSeconds+"-movflags +faststart")), video, "invalid_video", "truncated"},
		"half an mkv":    {half(generate(t, "clip.mkv", twoSeconds)), video, "invalid_video", "truncated"},
		"no sound":       {generate(t, "clip.mp4", twoSeconds+"-an"), `"preset":"mp3"`, "invalid_video", "no audio track"},
		"no picture":     {generate(t, "clip.mp3", twoSeconds), video, "invalid_video", "no video track"},
		"late start":     {mp4, `"preset":"poster","start":"1m"`, "invalid_input", "only 2s long"},
		"no frame there": {generate(t, "clip.mp4", "-f lavfi -i testsrc=s=64x64:d=1 -f lavfi -i sine=d=3"), `"preset":"poster","start":"1.99s"`, "invalid_video", "no video from 1.99s on"},
		"huge frames":    {generate(t, "clip.mkv", "-f lavfi -i color=s=4096x4096 -frames:v 1 -c:v mjpeg"), video, "video_too_large", "4K"},
		"concat script":  {[]byte("ffconcat version 1.0\nfile '" + other + "'\n"), video, "unsupported_video", "name other files"},
		"playlist": {[]byte("#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n" + other + "\n#EXT-X-ENDLIST\n"),
			video, "unsupported_video", "name other files"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := runOn(c.file)
			_, err := attempt(t.Context(), t, standard, run, request(c.fields))
			testkind.WantPermanent(t, err, c.code, c.cause)
			if run.Saved != nil {
				t.Error("a file was saved")
			}
		})
	}
}

func TestHalfAFileIsRefusedWhereverItStatesItsLength(t *testing.T) {
	t.Parallel()
	const picture, sound = "-f lavfi -i testsrc=s=160x120:r=25:d=4 -f lavfi -i sine=d=4 ", "-f lavfi -i anoisesrc=d=4:seed=1 "
	for name, options := range map[string]string{
		"clip.avi": picture, "clip.flv": picture, "clip.wmv": picture, "clip.webm": picture + "-deadline realtime",
		"sound.wav": sound, "large.wav": sound + "-rf64 always", "sound.flac": sound, "sound.mp3": sound, "sound.m4a": sound + "-movflags +faststart",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file, preset := generate(t, name, options), `"preset":"m4a"`
			if strings.HasPrefix(name, "clip") {
				preset = `"preset":"mp4-480p"`
			}
			whole, _ := transcode(t, file, preset)
			wantAbout(t, whole.Duration, 4*time.Second)
			part, _ := transcode(t, file, preset+`,"start":"1s","duration":"2s"`)
			wantAbout(t, part.Duration, 2*time.Second)
			_, err := attempt(t.Context(), t, standard, runOn(file[:len(file)/2]), request(preset))
			testkind.WantPermanent(t, err, "invalid_video", "truncated")
		})
	}
}

func TestFileThatWasWrittenToAPipeIsNotTakenForACutOne(t *testing.T) {
	t.Parallel()
	ffmpeg := kit.Needs(t, "ffmpeg", "ffmpeg")
	for _, format := range []string{"avi", "flv", "asf", "wav", "flac", "mp3"} {
		file, err := exec.Command(ffmpeg, strings.Fields("-v error -f lavfi -i sine=d=2 -f "+format+" pipe:")...).Output()
		kit.Check(t, err)
		out, _ := transcode(t, file, `"preset":"m4a"`)
		wantAbout(t, out.Duration, 2*time.Second)
	}
}

func TestMetadataIsNotTakenForAComplaint(t *testing.T) {
	t.Parallel()
	tags := kit.TempFile(t, "tags", []byte(";FFMETADATA1\ntitle=partial file\\\nNo space left on device\\\nDuration: 09:00:00.00,\n"))
	_, run := transcode(t, generate(t, "clip.mkv", twoSeconds+"-i "+tags+" -map_metadata 2"), `"preset":"mp4-480p"`)
	if len(run.Shares) == 0 || !slices.IsSorted(run.Shares) || run.Shares[0] < 0 || slices.Max(run.Shares) < 0.9 || slices.Max(run.Shares) > 1 {
		t.Errorf("the progress was %v, want it to rise to nearly 1", run.Shares)
	}
}

func TestSizeLimitsFailTheJobRatherThanCutTheFile(t *testing.T) {
	t.Parallel()
	clip := generate(t, "clip.mp4", twoSeconds)
	small := standard
	small.maxOutputBytes = 3000
	for _, preset := range []string{"mp4-480p", "webm-720p", "mp3"} {
		_, err := attempt(t.Context(), t, small, runOn(clip), request(fmt.Sprintf(`"preset":%q`, preset)))
		testkind.WantPermanent(t, err, "output_too_large", "smaller preset")
	}
	small.maxInputBytes = 3000
	_, err := attempt(t.Context(), t, small, runOn(clip), request(`"preset":"mp3"`))
	testkind.WantPermanent(t, err, "source_too_large", "3000")
}

func TestBadInputIsRefusedAtSubmit(t *testing.T) {
	t.Parallel()
	for input, field := range map[string]string{
		`{"preset":"mp3"}`:                                "video",
		`{"video":"x"}`:                                   "preset",
		`{"video":"x","preset":"mp3 -i other"}`:           "preset",
		`{"video":"x","preset":"mp3","start":"-1s"}`:      "start",
		`{"video":"x","preset":"gif","duration":"31s"}`:   "duration",
		`{"video":"x","preset":"mp3","duration":"1ns"}`:   "duration",
		`{"video":"x","preset":"poster","duration":"1s"}`: "duration",
		`{"video":"x","preset":"mp3","arguments":["-y"]}`: "arguments",
	} {
		fault, _ := errors.AsType[*job.FieldError](Transcode().Untyped().Validate([]byte(input)))
		if fault == nil || fault.Field != field {
			t.Errorf("%s: got %v, want a fault in %s", input, fault, field)
		}
	}
}

func TestSubmitSaysHowToGetFFmpeg(t *testing.T) {
	t.Parallel()
	without := standard
	without.program = filepath.Join(t.TempDir(), "ffmpeg")
	err := without.kind().Untyped().Validate(request(`"preset":"mp3"`))
	if err == nil || !strings.Contains(err.Error(), "apt-get install ffmpeg") || !strings.Contains(err.Error(), "layer") {
		t.Fatalf("got %v", err)
	}
}

func TestFilesOfAKilledWorkerAreCleared(t *testing.T) {
	t.Parallel()
	worker := transcoder{tempDir: t.TempDir()}
	workDir := func() string {
		dir, release, err := worker.workDir()
		kit.Check(t, err)
		t.Cleanup(release)
		return dir
	}
	abandoned, inUse := kit.Must(os.MkdirTemp(worker.tempDir, "sluice-video-*")), workDir()
	for _, dir := range []string{abandoned, inUse} {
		kit.Check(t, os.Chtimes(dir, time.Time{}, time.Now().Add(-time.Hour)))
	}
	workDir()
	if _, err := os.Stat(abandoned); err == nil {
		t.Error("the abandoned folder remains")
	}
	if _, err := os.Stat(inUse); err != nil {
		t.Error(err)
	}
}
