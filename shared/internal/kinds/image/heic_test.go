package image

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

func asHEIC(t testing.TB, pngFile []byte, options ...string) []byte {
	t.Helper()
	path := kit.TempFile(t, "photo.png", pngFile)
	arguments := slices.Concat([]string{"-q", "80", "-p", "preset=ultrafast", "-o", path + ".heic", path}, options)
	if said, err := exec.Command(kit.Needs(t, "heif-enc", "libheif-examples"), arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	return kit.Must(os.ReadFile(path + ".heic"))
}

func heifBox(name string, content ...[]byte) []byte {
	return slices.Concat(numbers(8+len(slices.Concat(content...))), []byte(name), slices.Concat(content...))
}

// withProperties gives a HEIC's photo more properties, and its tiles those of colour. It moves the description to
// the file's end, where some phones put it, and so the data stays where it was.
func withProperties(file []byte, properties ...[]byte) []byte {
	whole := func(name string) (start, end int) {
		start = bytes.Index(file, []byte(name)) - 4
		return start, start + int(binary.BigEndian.Uint32(file[start:]))
	}
	metaStart, metaEnd := whole("meta")
	listStart, listEnd := whole("ipco")
	linksStart, linksEnd := whole("ipma")
	count := 0
	for at := listStart + 8; at < listEnd; at += int(binary.BigEndian.Uint32(file[at:])) {
		count++
	}
	entries := file[linksStart+16 : linksEnd]
	links := slices.Clone(file[linksStart+8 : linksStart+16])
	for len(entries) > 0 {
		entry := slices.Clone(entries[:3+entries[2]])
		entries = entries[len(entry):]
		for i, property := range properties {
			if len(entries) == 0 || string(property[4:8]) == "colr" {
				entry[2]++
				entry = append(entry, byte(count+1+i))
			}
		}
		links = append(links, entry...)
	}
	described := heifBox("iprp", heifBox("ipco", file[listStart+8:listEnd], slices.Concat(properties...)), heifBox("ipma", links))
	return slices.Concat(file[:metaStart], heifBox("free", make([]byte, metaEnd-metaStart-8)), file[metaEnd:],
		heifBox("free", make([]byte, 40<<10)), heifBox("meta", file[metaStart+8:listStart-8], described, file[linksEnd:metaEnd]))
}

// asGrid gives a photo of that size as a phone stores it, in tiles. All of them are the picture of the HEIC tile.
func asGrid(tile []byte, side int, size image.Point) []byte {
	content := func(name string) []byte {
		start := bytes.Index(tile, []byte(name))
		return tile[start+4 : start-4+int(binary.BigEndian.Uint32(tile[start-4:]))]
	}
	pair := func(values ...int) (data []byte) {
		for _, value := range values {
			data = binary.BigEndian.AppendUint16(data, uint16(value))
		}
		return data
	}
	columns, rows := (size.X+side-1)/side, (size.Y+side-1)/side
	count, layout := columns*rows, append([]byte{0, 0, byte(rows - 1), byte(columns - 1)}, pair(size.X, size.Y)...)
	opening := heifBox("ftyp", []byte("heic\x00\x00\x00\x00mif1heic"))
	item := func(id int, kind string) []byte {
		return heifBox("infe", numbers(2<<24), pair(id, 0), []byte(kind+"\x00"))
	}
	place := func(id, at, length int) []byte { return append(pair(id, 0, 1), numbers(len(opening)+8+at, length)...) }
	items, places, links, tiles := item(1, "grid"), place(1, 0, len(layout)), append(pair(1), 1, 3), pair(1, count)
	for id := 2; id <= count+1; id++ {
		items, places = append(items, item(id, "hvc1")...), append(places, place(id, len(layout), len(content("mdat")))...)
		links, tiles = append(append(links, pair(id)...), 2, 1, 2), append(tiles, pair(id)...)
	}
	return slices.Concat(opening, heifBox("mdat", layout, content("mdat")), heifBox("meta", numbers(0),
		heifBox("hdlr", content("hdlr")), heifBox("pitm", numbers(0), pair(1)), heifBox("iloc", numbers(0), pair(0x4400, count+1), places),
		heifBox("iinf", numbers(0), pair(count+1), items), heifBox("iref", numbers(0), heifBox("dimg", tiles)),
		heifBox("iprp", heifBox("ipco", heifBox("hvcC", content("hvcC")), heifBox("ispe", numbers(0, side, side)), heifBox("ispe", numbers(0, size.X, size.Y))),
			heifBox("ipma", numbers(0, count+1), links[4:], links[:4]))))
}

func TestPhonesGridOfTilesIsOnePhoto(t *testing.T) {
	t.Parallel()
	tile := asHEIC(t, asPNG(t, quarters(128, 128, color.NRGBA{83, 168, 76, 255}, color.NRGBA{83, 168, 76, 255}, white, white)))
	file := withProperties(asGrid(tile, 128, image.Pt(300, 200)), heifBox("colr", []byte("prof"), displayP3), heifBox("irot", []byte{3}))
	made := thumbnailOf(t, file, `"width":200`)
	for x, want := range map[int]color.NRGBA{168: leaf, 104: white, 40: leaf} {
		wantColor(t, made, x, 290, want)
	}
}

func TestHEICComesOutUprightAtAnySize(t *testing.T) {
	t.Parallel()
	turned := func(quarters byte) []byte { return heifBox("irot", []byte{quarters}) }
	for _, size := range []image.Point{{300, 200}, {299, 131}, {96, 64}, {64, 32}, {40, 120}} {
		file := asHEIC(t, asPNG(t, quarters(size.X, size.Y, red, green, blue, white)))
		general := slices.Concat(file[:8], []byte("mif1"), file[12:])
		var together sync.WaitGroup
		for name, c := range map[string]struct {
			file   []byte
			size   image.Point
			colors []color.NRGBA
		}{
			"as it is":        {file, size, []color.NRGBA{red, green, blue, white}},
			"a general brand": {general, size, []color.NRGBA{red, green, blue, white}},
			"upside down":     {withProperties(file, turned(2)), size, []color.NRGBA{white, blue, green, red}},
			"a selfie":        {withProperties(file, turned(3), heifBox("imir", []byte{1})), image.Pt(size.Y, size.X), []color.NRGBA{red, blue, green, white}},
			"a portrait":      {withProperties(file, turned(3)), image.Pt(size.Y, size.X), []color.NRGBA{blue, red, white, green}},
		} {
			together.Go(func() {
				t.Run(fmt.Sprint(size, name), func(t *testing.T) {
					made, out, err := tryThumbnail(t, c.file, fmt.Sprintf(`"width":%d`, c.size.X))
					kit.Check(t, err)
					if wantQuarters(t, made, c.size.X, c.size.Y, c.colors...); out.ContentType != "image/jpeg" {
						t.Errorf("the type is %s", out.ContentType)
					}
				})
			})
		}
		together.Wait()
	}
}

func TestHEICKeepsItsColorsWhateverItsCoding(t *testing.T) {
	t.Parallel()
	// storing gives a picture that the encoder turns into these samples.
	storing := func(size int, y, cb, cr uint8) []byte {
		r, g, b := color.YCbCrToRGB(y, cb, cr)
		return asHEIC(t, asPNG(t, quarters(size, size, color.NRGBA{r, g, b, 255})))
	}
	coded := func(primaries, transfer, matrix, fullRange byte) []byte {
		return heifBox("colr", []byte("nclx"), []byte{0, primaries, 0, transfer, 0, matrix, fullRange << 7})
	}
	deep := image.NewNRGBA64(image.Rect(0, 0, 128, 128))
	for i := range 128 * 128 {
		deep.Set(i%128, i/128, leaf)
	}
	var deepFile bytes.Buffer
	kit.Check(t, png.Encode(&deepFile, deep))
	// An odd size is stored as a grid of tiles, as a phone's photo is.
	for _, size := range []int{128, 129} {
		for name, file := range map[string][]byte{
			"ten bits":            asHEIC(t, deepFile.Bytes()),
			"Display P3":          withProperties(asHEIC(t, asPNG(t, quarters(size, size, color.NRGBA{83, 168, 76, 255}))), coded(12, 13, 6, 1)),
			"BT.709, video range": withProperties(storing(size, 131, 93, 75), coded(1, 1, 1, 0)),
			"BT.601, video range": withProperties(storing(size, 118, 99, 79), coded(1, 13, 6, 0)),
			"BT.709, full range":  withProperties(storing(size, 134, 88, 68), coded(1, 13, 1, 1)),
		} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) { wantColor(t, thumbnailOf(t, file, `"width":16`), 8, 8, leaf) })
		}
	}
}

func TestBadHEICFailsOnceWithItsCause(t *testing.T) {
	t.Parallel()
	file, random := asHEIC(t, asPNG(t, sunset(200, 130))), rand.New(rand.NewPCG(5, 6))
	for _, length := range []int{20, 100, len(file) / 2, len(file) - 1} {
		_, _, err := tryThumbnail(t, file[:length], `"width":16`)
		testkind.WantPermanent(t, err, "invalid_image", "HEIC is truncated")
	}
	_, _, err := tryThumbnail(t, withProperties(file, heifBox("ispe", numbers(0, 30_000, 30_000))), `"width":16`)
	testkind.WantPermanent(t, err, "image_too_large", "30000×30000")
	_, _, err = tryThumbnail(t, asGrid(asHEIC(t, asPNG(t, sunset(128, 128)), "-p", "chroma=444"), 128, image.Pt(6000, 5000)), `"width":16`)
	testkind.WantPermanent(t, err, "image_too_large", "half that")
	_, _, err = tryThumbnail(t, asHEIC(t, asPNG(t, image.NewNRGBA64(image.Rect(0, 0, 128, 128))), "-p", "chroma=444"), `"width":16`)
	testkind.WantPermanent(t, err, "unsupported_image", "4:4:4")
	for range 100 {
		scrambled := slices.Clone(file)
		scrambled[12+random.IntN(500)] = byte(random.Int())
		if _, _, err := tryThumbnail(t, scrambled, `"width":16`); err != nil && !strings.HasSuffix(jobtest.Outcome(err), "permanent") {
			t.Fatalf("got %s: %v", jobtest.Outcome(err), err)
		}
	}
}
