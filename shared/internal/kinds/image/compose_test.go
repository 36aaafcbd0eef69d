package image

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/color"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/image/font/gofont/gomono"
	"golang.org/x/text/unicode/norm"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/infra/test/kit/testkind"
	"github.com/sluiceq/sluice/shared/internal/kinds/image/typeset"
	"github.com/sluiceq/sluice/shared/job"
	"github.com/sluiceq/sluice/shared/job/jobtest"
)

var updatePoster = flag.Bool("update-poster", false, "redraw docs/images/poster.jpg")

// bare has only the built-in fonts, as a Lambda does.
var bare = composeWith(typeset.NewLibrary("", nil))

func nanum(t *testing.T, name string) []byte {
	t.Helper()
	var found []byte
	for _, dir := range typeset.SystemDirs() {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if filepath.Base(path) == name {
				found, _ = os.ReadFile(path)
			}
			return nil
		})
	}
	if found == nil {
		t.Skip("needs the Nanum fonts: apt-get install fonts-nanum")
	}
	return found
}

func korean(t *testing.T) job.Definition {
	t.Helper()
	dir := t.TempDir()
	kit.Write(t, filepath.Join(dir, "gothic.ttf"), nanum(t, "NanumGothic.ttf"))
	return composeWith(typeset.NewLibrary("", []string{dir}))
}

func poster(layers string) string { return `{"width":400,"height":200,"layers":[` + layers + `]}` }

func text(content, fields string) string {
	quoted, _ := json.Marshal(content)
	return fmt.Sprintf(`{"text":%s,"size":40%s}`, quoted, fields)
}

func drawn(t *testing.T, kind job.Definition, layers string, sources files) *image.NRGBA {
	t.Helper()
	made, _, err := attempt(t, kind, poster(layers), sources)
	kit.Check(t, err)
	return made
}

// inked bounds what is not white.
func inked(made *image.NRGBA) (bounds image.Rectangle) {
	for y := range made.Rect.Dy() {
		for x := range made.Rect.Dx() {
			if made.NRGBAAt(x, y) != white {
				bounds = bounds.Union(image.Rect(x, y, x+1, y+1))
			}
		}
	}
	return bounds
}

func wantSame(t *testing.T, what string, got, want *image.NRGBA) {
	t.Helper()
	if inked(want).Empty() || !bytes.Equal(got.Pix, want.Pix) {
		t.Errorf("%s: the pictures differ or are blank: ink in %v and %v", what, inked(got), inked(want))
	}
}

func TestDocumentedPosterRuns(t *testing.T) {
	t.Parallel()
	nanum(t, "NanumGothic.ttf")
	kind := Compose("").Untyped()
	example := kit.ExampleInput(t, "reference/kinds-media.md", "image.compose")
	run := &jobtest.Run{Files: files{kind.Sources(example)[0].URL: asJPEG(t, sunset(1600, 1200))}}
	if _, err := kind.Run(t.Context(), run, example); err != nil {
		t.Fatal(err)
	}
	made, format, err := image.Decode(bytes.NewReader(run.Saved))
	if err != nil || format != "jpeg" || made.Bounds().Size() != image.Pt(600, 800) {
		t.Fatalf("got a %s: %v", format, err)
	}
	if *updatePoster {
		kit.Write(t, "../../../../docs/images/poster.jpg", run.Saved)
	}
}

func TestImageLayersArePlacedInTheirBoxes(t *testing.T) {
	t.Parallel()
	sources := files{"wide": asPNG(t, quarters(40, 20, red))}
	for fields, want := range map[string]image.Rectangle{
		`"x":10,"y":30`:                   image.Rect(10, 30, 50, 50),
		`"x":-10,"y":190`:                 image.Rect(0, 190, 30, 200),
		`"x":500`:                         {},
		`"width":80`:                      image.Rect(0, 0, 80, 40),
		`"height":80`:                     image.Rect(0, 0, 160, 80),
		`"x":10,"width":100,"height":100`: image.Rect(10, 25, 110, 75),
		`"x":10,"width":100,"height":100,"fit":"cover"`:        image.Rect(10, 0, 110, 100),
		`"x":10,"y":5,"width":10,"height":100,"fit":"stretch"`: image.Rect(10, 5, 20, 105),
		`"opacity":0`: {},
		`"width":100,"height":100,"enlarge":false`: image.Rect(30, 40, 70, 60),
	} {
		if got := inked(drawn(t, bare, `{"image":"wide",`+fields+`}`, sources)); got != want {
			t.Errorf("%s: drawn in %v, want %v", fields, got, want)
		}
	}
}

func TestLayersBlendInOrder(t *testing.T) {
	t.Parallel()
	sources := files{"red": asPNG(t, quarters(200, 200, red)), "half": asPNG(t, quarters(200, 200, blue, transparent))}
	input := `{"width":400,"height":200,"background":"transparent","layers":[{"image":"red"},{"image":"half","opacity":0.5},` +
		text("█", `,"x":300,"color":"#00f","opacity":0.5`) + `]}`
	made, _, err := attempt(t, bare, input, sources)
	kit.Check(t, err)
	wantColor(t, made, 50, 50, color.NRGBA{120, 20, 120, 255})
	wantColor(t, made, 150, 50, red)
	wantColor(t, made, 250, 50, transparent)
	wantColor(t, made, 310, 25, color.NRGBA{0, 0, 255, 128})
}

func TestColorsAreReadAsInCSS(t *testing.T) {
	t.Parallel()
	for written, want := range map[cssColor]color.NRGBA{
		"#1a2B3c": {0x1a, 0x2b, 0x3c, 255}, "#1a2b3c80": {0x1a, 0x2b, 0x3c, 0x80}, "#f08": {255, 0, 0x88, 255},
		"#f008": {255, 0, 0, 0x88}, "1a2b3c": {0x1a, 0x2b, 0x3c, 255}, " Navy ": {0, 0, 128, 255}, "transparent": {},
	} {
		if got, ok := written.parse(); !ok || got != want {
			t.Errorf("%q is %v, want %v", written, got, want)
		}
	}
}

func TestTextIsAligned(t *testing.T) {
	t.Parallel()
	left := inked(drawn(t, bare, text("HH", `,"x":100,"y":50`), nil))
	if !left.In(image.Rect(100, 50, 160, 100)) || left.Dy() < 27 || left.Dy() > 31 {
		t.Fatalf("the text is in %v", left)
	}
	const advance = 58
	for fields, want := range map[string]int{
		`,"width":200,"align":"center"`: 100 - advance/2, `,"width":200,"align":"right"`: 200 - advance,
		`,"align":"center"`: -advance / 2, `,"align":"right"`: -advance,
	} {
		shift := inked(drawn(t, bare, text("HH ", `,"x":100,"y":50`+fields), nil)).Min.X - left.Min.X
		if shift < want-1 || shift > want+1 {
			t.Errorf("%s: moved by %d, want %d", fields, shift, want)
		}
	}
}

func TestTextWrapsBetweenWords(t *testing.T) {
	t.Parallel()
	kind := korean(t)
	const box = `,"width":240,"align":"center"`
	for flowing, broken := range map[string]string{
		"Summer night concert":  "Summer\nnight concert",
		"한여름 음악회입니다":            "한여름\n음악회입니다",
		"오늘은 Jazz라는 곡":          "오늘은\nJazz라는 곡",
		"오늘도 가는 (주)한빛상점":        "오늘도 가는\n(주)한빛상점",
		"단 하루 50%할인":            "단 하루\n50%할인",
		"오늘만 사과·배/감":            "오늘만\n사과·배/감",
		"가격은 90-120,000":        "가격은\n90-120,000",
		"가나다라마바사아자":             "가나다라마바\n사아자",
		"one\r\n\r\ntwo\rthree": "one\n\ntwo\nthree",
	} {
		wantSame(t, flowing, drawn(t, kind, text(flowing, box), nil), drawn(t, kind, text(broken, `,"x":120,"align":"center"`), nil))
	}
}

func TestLineHeightSpacesLines(t *testing.T) {
	t.Parallel()
	one, three := inked(drawn(t, bare, text("H", ""), nil)), inked(drawn(t, bare, text("H\n\nH", `,"line_height":1.5`), nil))
	if got := three.Dy() - one.Dy(); got != 120 {
		t.Errorf("two lines further is %d pixels, want 120", got)
	}
}

func TestTextAsPeopleTypeItLooksTheSame(t *testing.T) {
	t.Parallel()
	kind := korean(t)
	const clean = "한글 café ♥"
	for _, typed := range []string{norm.NFD.String(clean), "\ufeff" + clean + "\r\n", clean + "\ufe0f", "한글 café\u00a0♥\u200b"} {
		wantSame(t, typed, drawn(t, kind, text(typed, ""), nil), drawn(t, kind, text(clean, ""), nil))
	}
	if got := inked(drawn(t, bare, text("", "")+","+text(" \t\u3000\u200b", ""), nil)); !got.Empty() {
		t.Errorf("blank text left ink in %v", got)
	}
}

func TestEachCharacterFallsBackByItself(t *testing.T) {
	t.Parallel()
	kind := korean(t)
	wantSame(t, "mixed", drawn(t, kind, text("Ag\n한", ""), nil),
		drawn(t, kind, text("Ag", `,"font":"Go"`)+","+text("한", `,"y":50,"font":"nanum gothic"`), nil))
	if mixed, latin := inked(drawn(t, kind, text("Ag한", ""), nil)), inked(drawn(t, bare, text("Ag", ""), nil)); mixed.Dx() < latin.Dx()+30 {
		t.Errorf("the syllable added only %d pixels", mixed.Dx()-latin.Dx())
	}
}

func TestBoldFallsBackOnTheSameFamilyAsRegular(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"NanumGothic.ttf", "NanumGothicBold.ttf", "NanumSquareR.ttf", "NanumSquareB.ttf"} {
		kit.Write(t, filepath.Join(dir, name), nanum(t, name))
	}
	kind := composeWith(typeset.NewLibrary("", []string{dir}))
	for file, fields := range map[string]string{"NanumGothic.ttf": "", "NanumGothicBold.ttf": `,"bold":true`} {
		wantSame(t, file, drawn(t, kind, text("한글", fields), nil), drawn(t, bare, text("한글", `,"font":"data:f"`), files{"data:f": nanum(t, file)}))
	}
}

func TestFontComesFromTheFolderOrAnUpload(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kit.Write(t, filepath.Join(dir, "broken.ttf"), []byte("not a font"))
	kind := composeWith(typeset.NewLibrary(dir, nil))
	regular := drawn(t, kind, text("iiii", ""), nil)
	kit.Write(t, filepath.Join(dir, "Mono.TTF"), gomono.TTF)
	uploaded := drawn(t, bare, text("iiii", `,"font":"sluice://files/mono"`), files{"sluice://files/mono": gomono.TTF})
	wantSame(t, "by default", drawn(t, kind, text("iiii", ""), nil), uploaded)
	wantSame(t, "by name", drawn(t, kind, text("iiii", `,"font":"go"`), nil), regular)
	bold := drawn(t, bare, text("iiii", `,"bold":true`), nil)
	if a, b, c := inked(regular).Dx(), inked(bold).Dx(), inked(uploaded).Dx(); a >= b || b >= c {
		t.Errorf("regular, bold and monospaced are %d, %d and %d wide", a, b, c)
	}
}

func TestMissingGlyphIsNamed(t *testing.T) {
	t.Parallel()
	_, _, err := attempt(t, bare, poster(text("fine", "")+","+text(norm.NFD.String("Hi 한"), "")), nil)
	testkind.WantPermanent(t, err, "missing_glyph", "layers[1]", "'한' (U+D55C)", "SLUICE_FONTS", "upload")
}

func TestBlankGlyphCountsAsMissing(t *testing.T) {
	t.Parallel()
	_, _, err := attempt(t, bare, poster(text("가갂", `,"font":"data:square"`)), files{"data:square": nanum(t, "NanumSquareR.ttf")})
	testkind.WantPermanent(t, err, "missing_glyph", "U+AC02")
}

func TestBadFontOrLayerFailsOnceWithItsCause(t *testing.T) {
	t.Parallel()
	sources := files{"data:page": []byte("<html>"), "data:cut": gomono.TTF[:50_000], "data:web": []byte("wOF2....")}
	for layer, want := range map[string][]string{
		text("a", `,"font":"Papyrus"`):   {"font_not_found", "Papyrus", "there are: Go"},
		text("a", `,"font":"data:page"`): {"invalid_font", "layers[0].font", "not a TrueType"},
		text("a", `,"font":"data:cut"`):  {"invalid_font", "truncated"},
		text("a", `,"font":"data:web"`):  {"invalid_font", "WOFF"},
		text("a", `,"font":"data:gone"`): {"source_not_found", "layers[0].font"},
		`{"image":"data:page"}`:          {"unsupported_image", "layers[0].image"},
	} {
		_, _, err := attempt(t, bare, poster(layer), sources)
		testkind.WantPermanent(t, err, want[0], want[1:]...)
	}
}

func TestScrambledFontsNeverAskForARetry(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 8))
	input := `{"width":60,"height":50,"layers":[` + text("Aé", `,"font":"data:font"`) + `]}`
	for range 60 {
		font := slices.Clone(gomono.TTF)
		for range 20 {
			font[random.IntN(1<<(6+random.IntN(11)))] = byte(random.Uint32())
		}
		if _, _, err := attempt(t, bare, input, files{"data:font": font}); err != nil {
			testkind.WantPermanent(t, err, "invalid_font")
		}
	}
}

type cancellingRun struct {
	*jobtest.Run
	cancel func()
}

func (r cancellingRun) Progress(float64) { r.cancel() }

func TestCancelStopsBeforeTheNextLayer(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := bare.Untyped().Run(ctx, cancellingRun{&jobtest.Run{}, cancel}, []byte(poster(text("a", "")+`,{"image":"gone"}`)))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestSourcesListImagesAndUploadedFonts(t *testing.T) {
	t.Parallel()
	got := bare.Untyped().Sources([]byte(poster(text("a", `,"font":"Go"`) + `,{"image":"data:a"},` + text("a", `,"font":"data:b"`))))
	if want := []job.Source{{Field: "layers[1].image", URL: "data:a"}, {Field: "layers[2].font", URL: "data:b"}}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestBadComposeInputIsRefusedAtSubmit(t *testing.T) {
	t.Parallel()
	var fiveFonts []string
	for n := range 5 {
		fiveFonts = append(fiveFonts, text("a", fmt.Sprintf(`,"font":"data:%d"`, n)))
	}
	for _, c := range [][2]string{
		{`{"height":1,"layers":[]}`, "width"},
		{`{"width":1,"layers":[]}`, "height"},
		{`{"width":1,"height":1}`, "layers"},
		{`{"width":6000,"height":6000,"layers":[]}`, "height"},
		{`{"width":1,"height":1,"background":"#12345","layers":[]}`, "background"},
		{poster(strings.Repeat(`{"image":"x"},`, maxLayers) + `{"image":"x"}`), "layers"},
		{poster(`{}`), "layers[0]"},
		{poster(text("a", `,"image":"x"`)), "layers[0]"},
		{poster(`{"image":"x"},{"image":"x","opacity":50}`), "layers[1].opacity"},
		{poster(`{"image":"x","x":1000000}`), "layers[0].x"},
		{poster(`{"image":"x","width":10001}`), "layers[0].width"},
		{poster(`{"image":"x","color":"red"}`), "layers[0].color"},
		{poster(`{"text":"a"}`), "layers[0].size"},
		{poster(`{"text":"a","size":1001}`), "layers[0].size"},
		{poster(text(strings.Repeat("가", maxTextLength+1), "")), "layers[0].text"},
		{poster(text("a\x00", "")), "layers[0].text"},
		{poster(text("a", `,"align":"middle"`)), "layers[0].align"},
		{poster(text("a", `,"color":"reddish"`)), "layers[0].color"},
		{poster(text("a", `,"line_height":48`)), "layers[0].line_height"},
		{poster(text("a", `,"fit":"cover"`)), "layers[0].fit"},
		{poster(text("a", `,"min_size":41,"width":9,"height":9`)), "layers[0].min_size"},
		{poster(text("a", `,"min_size":9,"width":90`)), "layers[0].min_size"},
		{poster(text("a", `,"max_lines":-1`)), "layers[0].max_lines"},
		{poster(text("a", `,"valign":"middle"`)), "layers[0].valign"},
		{poster(text("a", `,"radius":3`)), "layers[0].radius"},
		{poster(`{"rectangle":"red","width":5}`), "layers[0].height"},
		{poster(`{"rectangle":"reddish","width":5,"height":5}`), "layers[0].rectangle"},
		{poster(`{"rectangle":"red","width":5,"height":5,"enlarge":false}`), "layers[0].enlarge"},
		{`{"width":1,"height":1,"quality":80,"layers":[]}`, "quality"},
		{poster(strings.Join(fiveFonts, ",")), "layers[4].font"},
	} {
		testkind.WantInvalid(t, bare, c[0], c[1])
	}
}
