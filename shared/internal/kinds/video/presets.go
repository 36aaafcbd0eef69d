package video

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// preset is a fixed set of output options. A job chooses one by name, so no
// text of its own reaches ffmpeg.
type preset struct {
	contentType string
	// options are separated by spaces.
	options string
	// track is what the source must have: "video" or "audio".
	track string
	still bool
	// long and short bound a picture's sides. rate is empty for the source's own.
	long, short int
	rate        string
	// colors goes on from the scale filter, and after is the rest of the filters.
	colors, after string
	// longest cuts the result short. Zero means no limit.
	longest time.Duration
}

const (
	// A capital V passes over cover art.
	pictureOnly = "-map 0:V:0 "
	// Seeking stops at a key frame, and what precedes the start has negative times.
	sound           = " -af atrim=start=0 -ac 2 "
	pictureAndSound = "-map 0:V:0 -map 0:a:0?" + sound
	soundOnly       = "-map 0:a:0" + sound

	mp4  = "-c:v libx264 -preset veryfast -crf 23 -c:a aac -b:a 128k -movflags +faststart -f mp4"
	webm = "-c:v libvpx-vp9 -deadline realtime -cpu-used 6 -row-mt 1 -crf 33 -b:v 0 -c:a libopus -b:a 96k -f webm"

	videoColors = ":out_color_matrix=bt709:out_range=tv,format=yuv420p,setparams=colorspace=bt709:color_primaries=bt709:color_trc=bt709:range=tv"
	// A JPEG cannot state its matrix, and is always read as BT.601.
	jpegColors = ":out_color_matrix=bt601:out_range=pc,format=yuvj420p"
)

func videoPreset(contentType string, long, short int, encoding string) preset {
	return preset{contentType: contentType, track: "video", long: long, short: short, colors: videoColors, options: pictureAndSound + encoding}
}

type presetName string

func (presetName) Choices() []string { return slices.Sorted(maps.Keys(presets)) }

var presets = map[string]preset{
	"mp4-480p":  videoPreset("video/mp4", 854, 480, mp4),
	"mp4-720p":  videoPreset("video/mp4", 1280, 720, mp4),
	"mp4-1080p": videoPreset("video/mp4", 1920, 1080, mp4),
	"webm-720p": videoPreset("video/webm", 1280, 720, webm),
	"m4a":       {contentType: "audio/mp4", track: "audio", options: soundOnly + "-c:a aac -b:a 128k -movflags +faststart -f ipod"},
	"mp3":       {contentType: "audio/mpeg", track: "audio", options: soundOnly + "-c:a libmp3lame -q:a 4 -f mp3"},
	// The palette is made from all frames, which wait in memory until then.
	"gif": {contentType: "image/gif", track: "video", longest: 30 * time.Second, long: 480, short: 480, rate: "10",
		colors: ",format=bgra", after: ",split[a][b];[a]palettegen[palette];[b][palette]paletteuse", options: pictureOnly + "-f gif"},
	"poster": {contentType: "image/jpeg", track: "video", still: true, long: 1920, short: 1080,
		colors: jpegColors, options: pictureOnly + "-frames:v 1 -c:v mjpeg -q:v 3 -f image2pipe"},
}

// within shrinks a picture, upright or not, to fit long by short. It never
// enlarges, and gives the square pixels and even sides that players want.
func within(long, short int) string {
	scale := fmt.Sprintf("min(1,min(%d/max(iw*sar,ih),%d/min(iw*sar,ih)))", long, short)
	even := func(side string) string { return fmt.Sprintf("'max(2,2*trunc(%s*%s/2+0.01))'", side, scale) }
	return "scale=w=" + even("iw*sar") + ":h=" + even("ih")
}
