package video

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sluiceq/sluice/shared/internal/platform/colorspace"
)

const maxFrameRate = 60

// footage is what ffmpeg says of a file's first video track. Its names only choose among options written here.
type footage struct {
	width, height               int
	rate                        float64
	matrix, primaries, transfer string
}

// matrices gives the scale filter's name for each that a file can state.
var matrices = map[string]string{
	"bt709": "bt709", "bt470bg": "bt601", "smpte170m": "bt601", "bt2020nc": "bt2020", "smpte240m": "smpte240m", "fcc": "fcc",
}

// read takes a line such as "Stream #0:0: Video: hevc, yuv420p10le(tv, bt2020nc/bt2020/smpte2084), 1920x1080, 30 fps, 30 tbr".
func (f *footage) read(line string) {
	if f.width > 0 || !strings.HasPrefix(line, "[info]   Stream #") || !strings.Contains(line, ": Video: ") || strings.Contains(line, "(attached pic)") {
		return
	}
	words := strings.FieldsFunc(line, func(char rune) bool { return strings.ContainsRune(" ,()", char) })
	for i, word := range words {
		var width, height int
		switch names := strings.Split(word, "/"); {
		case len(names) == 3:
			f.matrix, f.primaries, f.transfer = names[0], names[1], names[2]
		case matrices[word] != "":
			f.matrix = word
		case word == "tbr":
			f.rate, _ = strconv.ParseFloat(strings.Replace(words[i-1], "k", "e3", 1), 64)
		default:
			if _, err := fmt.Sscanf(word, "%dx%d", &width, &height); err == nil && width > 0 {
				f.width, f.height = width, height
			}
		}
	}
}

// frameRate gives NTSC's rates exactly. ffmpeg prints them rounded.
func (f footage) frameRate() string {
	if !(f.rate > 0 && f.rate < maxFrameRate) {
		return strconv.Itoa(maxFrameRate)
	}
	if whole := math.Ceil(f.rate); whole >= 24 && math.Abs(whole/1.001-f.rate) < 0.006 {
		return fmt.Sprint(whole*1000, "/1001")
	}
	return strconv.FormatFloat(f.rate, 'f', -1, 64)
}

// storedMatrix guesses as players do for a file that states none.
func (f footage) storedMatrix() string {
	switch stated := matrices[f.matrix]; {
	case stated != "":
		return stated
	case f.primaries == "bt2020":
		return "bt2020"
	case min(f.width, f.height) > 576 || max(f.width, f.height) >= 1280:
		return "bt709"
	}
	return "bt601"
}

// filters gives a preset's filters for this footage: its pace, its size, and its colours in SDR.
func (f footage) filters(p preset) string {
	rate := cmp.Or(p.rate, f.frameRate())
	// An even pace keeps a frame that is held, at the start or the end, for as long as the source shows it.
	chain := "fps=" + rate + ":start_time=0:eof_action=pass," + within(p.long, p.short) + ":in_color_matrix=" + f.storedMatrix()
	if f.wideColors() != nil {
		// The filters that know HDR need libraries which many builds lack. Any build can look colours up.
		chain += ",format=gbrp16le,lut3d=" + cubeName + ",sidedata=delete,setparams=colorspace=gbr:color_primaries=bt709:color_trc=bt709,scale=w=iw:h=ih"
	}
	return chain + p.colors + ",setsar=1"
}

// wideColors is nil unless the footage is in HDR or a wide gamut.
func (f footage) wideColors() *colorspace.Space {
	transfer := map[string]int{"smpte2084": colorspace.PQ, "arib-std-b67": colorspace.HLG}[f.transfer]
	primaries := map[string]int{"bt2020": colorspace.BT2020, "smpte432": colorspace.DisplayP3}[f.primaries]
	if transfer != 0 && f.primaries == "unknown" {
		primaries = colorspace.BT2020
	}
	return colorspace.CodedVideo(primaries, transfer)
}
