package colorspace

import (
	"encoding/binary"
	"math"
)

// MaxProfileBytes is far above any camera's.
const MaxProfileBytes = 4 << 20

// fromXYZ takes ICC's XYZ, whose white is D50, to linear sRGB.
var fromXYZ = matrix{{3.1338561, -1.6168667, -0.4906146}, {-0.9787684, 1.9161415, 0.0334540}, {0.0719453, -0.2289914, 1.4052427}}

// OfProfile reads an ICC profile of three primaries and their curves, as cameras, phones and screens have.
// Like a browser, it gives nil for one that it cannot read. It allocates nothing by what the profile claims.
func OfProfile(profile []byte) *Space {
	const tagsAt, tagSize = 132, 12
	if len(profile) < tagsAt || string(profile[16:24]) != "RGB XYZ " {
		return nil
	}
	number := func(at []byte) int { return int(binary.BigEndian.Uint32(at)) }
	tag := func(name string) []byte {
		for entries := take(profile[tagsAt:], number(profile[tagsAt-4:])*tagSize); len(entries) >= tagSize; entries = entries[tagSize:] {
			if string(entries[:4]) == name {
				return take(skip(profile, number(entries[4:])), number(entries[8:]))
			}
		}
		return nil
	}
	// An HDR profile's curves are only a stand-in for this.
	if points := tag("cicp"); len(points) >= 10 {
		if space := Coded(int(points[8]), int(points[9])); space != nil && space.bright {
			return space
		}
	}
	var space Space
	var toXYZ matrix
	for channel, letter := range []string{"r", "g", "b"} {
		primary := fixedNumbers(skip(tag(letter+"XYZ"), 8))
		if space.light[channel] = curveOf(tag(letter + "TRC")); len(primary) < 3 || space.light[channel] == nil {
			return nil
		}
		toXYZ[0][channel], toXYZ[1][channel], toXYZ[2][channel] = primary[0], primary[1], primary[2]
	}
	space.toSRGB = fromXYZ.times(toXYZ)
	return &space
}

// fixedNumbers reads up to seven, which is the most that a curve has.
func fixedNumbers(data []byte) (numbers []float64) {
	for data = take(data, 7*4); len(data) >= 4; data = data[4:] {
		numbers = append(numbers, float64(int32(binary.BigEndian.Uint32(data)))/65536)
	}
	return numbers
}

func curveOf(tag []byte) func(float64) float64 {
	if len(tag) < 12 {
		return nil
	}
	count, points := int(binary.BigEndian.Uint32(tag[8:])), tag[12:]
	point := func(i int) float64 { return float64(binary.BigEndian.Uint16(points[2*i:])) }
	switch kind := string(tag[:4]); {
	case kind == "para":
		return formulaOf(count>>16, fixedNumbers(points))
	case kind != "curv" || len(points) < 2*count:
		return nil
	case count == 0:
		return formulaOf(0, []float64{1})
	case count == 1:
		return formulaOf(0, []float64{point(0) / 256})
	}
	return func(level float64) float64 {
		at := level * float64(count-1)
		below := min(int(at), count-2)
		return (point(below) + (point(below+1)-point(below))*(at-float64(below))) / math.MaxUint16
	}
}

// formulaOf gives one of ICC's five parametric curves.
func formulaOf(form int, given []float64) func(float64) float64 {
	counts := []int{1, 3, 4, 5, 7}
	if form >= len(counts) || len(given) < counts[form] {
		return nil
	}
	all := [7]float64{1: 1}
	copy(all[:], given[:counts[form]])
	gamma, a, b, c, d, e, f := all[0], all[1], all[2], all[3], all[4], all[5], all[6]
	if form == 1 || form == 2 {
		c, d, e, f = 0, -b/a, c, c
	}
	return func(level float64) float64 {
		if level < d {
			return c*level + f
		}
		return math.Pow(max(a*level+b, 0), gamma) + e
	}
}

func skip(data []byte, count int) []byte { return data[min(count, len(data)):] }
func take(data []byte, count int) []byte { return data[:min(count, len(data))] }
