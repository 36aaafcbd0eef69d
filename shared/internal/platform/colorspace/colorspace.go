// Package colorspace takes wide-gamut and HDR colours to sRGB, which is what a file that states nothing is shown as.
package colorspace

import (
	"fmt"
	"image"
	"math"
	"strconv"
	"sync"
)

// Space is what a picture's levels stand for.
type Space struct {
	// light gives each channel's level as linear light, of which 1 is white.
	light [3]func(level float64) float64
	// toSRGB takes that light to sRGB's primaries.
	toSRGB matrix
	// bright says that the light goes beyond white.
	bright bool
}

type matrix [3][3]float64

func (m matrix) times(n matrix) (product matrix) {
	for row := range 3 {
		for column := range 3 {
			product[row][column] = m[row][0]*n[0][column] + m[row][1]*n[1][column] + m[row][2]*n[2][column]
		}
	}
	return product
}

func srgbLight(level float64) float64 {
	if level <= 0.04045 {
		return level / 12.92
	}
	return math.Pow((level+0.055)/1.055, 2.4)
}

// whiteNits is where BT.2408 puts white in HDR.
const whiteNits = 203

func pqLight(level float64) float64 {
	root := math.Pow(level, 1/78.84375)
	return math.Pow(max(root-0.8359375, 0)/(18.8515625-18.6875*root), 1/0.1593017578125) * 10000 / whiteNits
}

// hlgLight is as on a screen of 1,000 nits.
func hlgLight(level float64) float64 {
	scene := level * level / 3
	if level > 0.5 {
		scene = (math.Exp((level-0.55991073)/0.17883277) + 0.28466892) / 12
	}
	return math.Pow(scene, 1.2) * 1000 / whiteNits
}

// These are H.273's numbers for primaries, and for transfer functions.
const (
	BT2020, DisplayP3 = 9, 12
	PQ, HLG           = 16, 18
)

// videoGamma is BT.1886's.
const videoGamma = 2.4

// Coded reads H.273's numbers for a still picture. It gives nil for sRGB, and for what it does not know.
func Coded(primaries, transfer int) *Space { return coded(primaries, transfer, srgbLight) }

// CodedVideo is Coded for a video, whose levels are shown a little darker.
func CodedVideo(primaries, transfer int) *Space {
	return coded(primaries, transfer, func(level float64) float64 { return math.Pow(level, videoGamma) })
}

func coded(primaries, transfer int, light func(float64) float64) *Space {
	space := &Space{bright: transfer == PQ || transfer == HLG}
	switch {
	case primaries == DisplayP3:
		space.toSRGB = matrix{{1.22494, -0.22494, 0}, {-0.04206, 1.04206, 0}, {-0.01964, -0.07864, 1.09827}}
	case primaries == BT2020:
		space.toSRGB = matrix{{1.66049, -0.58764, -0.07285}, {-0.12455, 1.13290, -0.00835}, {-0.01815, -0.10058, 1.11873}}
	case space.bright:
		space.toSRGB = matrix{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}
	default:
		return nil
	}
	switch transfer {
	case PQ:
		light = pqLight
	case HLG:
		light = hlgLight
	}
	space.light = [3]func(float64) float64{light, light, light}
	return space
}

// lightSteps tells the darkest levels of sRGB apart.
const lightSteps = 1 << 14

var srgbLevels = sync.OnceValue(func() (levels *[lightSteps + 1]uint8) {
	levels = new([lightSteps + 1]uint8)
	level := 0
	for step := range levels {
		for level < 255 && float64(step)/lightSteps > srgbLight((float64(level)+0.5)/255) {
			level++
		}
		levels[step] = uint8(level)
	}
	return levels
})

// Convert changes a picture in place.
func (s *Space) Convert(picture *image.RGBA) {
	var light [3][256]float64
	for channel := range light {
		for level := range 256 {
			light[channel][level] = s.light[channel](float64(level) / 255)
		}
	}
	levels := srgbLevels()
	for pixel := picture.Pix; len(pixel) >= 4; pixel = pixel[4:] {
		alpha := int(pixel[3])
		if alpha == 0 {
			continue
		}
		var from [3]float64
		for channel := range from {
			from[channel] = light[channel][(int(pixel[channel])*255+alpha/2)/alpha]
		}
		for channel, amount := range s.narrow(from) {
			pixel[channel] = uint8((int(levels[int(amount*lightSteps+0.5)])*alpha + 127) / 255)
		}
	}
}

// Cube gives the conversion of a video to BT.709 as a table in the .cube format.
func (s *Space) Cube() []byte {
	const side = 49
	var light [side]float64
	for step := range light {
		light[step] = s.light[0](float64(step) / (side - 1))
	}
	cube := fmt.Appendf(nil, "LUT_3D_SIZE %d\n", side)
	for i := range side * side * side {
		for channel, amount := range s.narrow([3]float64{light[i%side], light[i/side%side], light[i/side/side]}) {
			cube = append(strconv.AppendFloat(cube, math.Pow(amount, 1/videoGamma), 'f', 4, 64), "  \n"[channel])
		}
	}
	return cube
}

// narrow gives light in sRGB's primaries, from 0 to 1. A colour that sRGB lacks is clipped, as browsers do.
func (s *Space) narrow(light [3]float64) (narrowed [3]float64) {
	for channel, row := range s.toSRGB {
		narrowed[channel] = row[0]*light[0] + row[1]*light[1] + row[2]*light[2]
	}
	scale := 1.0
	if s.bright {
		scale = dimming(max(narrowed[0], narrowed[1], narrowed[2]))
	}
	for channel, amount := range narrowed {
		if narrowed[channel] = 0; amount > 0 { // NaN is not
			narrowed[channel] = min(amount*scale, 1)
		}
	}
	return narrowed
}

// dimming leaves all but the highlights alone, and fits those below white.
func dimming(light float64) float64 {
	const knee = 0.6
	if light <= knee {
		return 1
	}
	above := (light - knee) / (1 - knee)
	return (knee + (1-knee)*above/(1+above)) / light
}
