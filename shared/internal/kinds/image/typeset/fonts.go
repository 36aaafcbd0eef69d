package typeset

import (
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/go-text/typesetting/font"
	"github.com/go-text/typesetting/font/opentype"
	"github.com/go-text/typesetting/harfbuzz"
	"github.com/go-text/typesetting/shaping"

	"github.com/sluiceq/sluice/shared/job"
)

const howToAddFont = "put a .ttf or .otf file in the folder that SLUICE_FONTS names, or upload one and give its source as the layer's font"

// Fonts is one job's use of a Library: it keeps the fonts that it has parsed.
// It is not safe for concurrent use.
type Fonts struct {
	shelves func() [][]*entry
	cmaps   map[*entry]font.Cmap
	parsed  map[*entry]*font.Font
	uploads map[string][]*entry
}

// Fonts starts a job's use of the library.
func (l *Library) Fonts() *Fonts {
	return &Fonts{sync.OnceValue(l.shelves), map[*entry]font.Cmap{}, map[*entry]*font.Font{}, map[string][]*entry{}}
}

// Add makes a font file available to Text.Font under the given name.
func (f *Fonts) Add(name string, file []byte) error {
	switch string(file[:min(4, len(file))]) {
	case "\x00\x01\x00\x00", "true", "OTTO", "ttcf":
	case "wOFF", "wOF2": // compressed, so it could unpack to any size
		return refuse("invalid_font", "the file is a WOFF web font: use its .ttf or .otf version")
	default:
		return refuse("invalid_font", "the file is not a TrueType or OpenType font")
	}
	if !intact(file) {
		return refuse("invalid_font", "the font is truncated: its data ends early")
	}
	// Of a collection, only the first font is used: each could be as large as the file.
	first := &entry{file: inMemory(file)}
	parsed, err := first.parse()
	if err != nil {
		return refuse("invalid_font", "the font is damaged: %v", err)
	}
	f.uploads[name], f.parsed[first] = []*entry{first}, parsed
	return nil
}

// Has reports whether a file was added under that name.
func (f *Fonts) Has(name string) bool { return f.uploads[name] != nil }

func (f *Fonts) named(name string) ([]*entry, error) {
	if name == "" || f.Has(name) {
		return f.uploads[name], nil
	}
	var members []*entry
	var families []string
	for _, e := range slices.Concat(f.shelves()...) {
		if font.NormalizeFamily(e.Family) == font.NormalizeFamily(name) {
			members = append(members, e)
		}
		if !slices.Contains(families, e.Family) {
			families = append(families, e.Family)
		}
	}
	if members == nil {
		const listed = 20
		if len(families) > listed {
			families = append(families[:listed], "…")
		}
		return nil, refuse("font_not_found", "no font family is called %q (there are: %s); %s", name, strings.Join(families, ", "), howToAddFont)
	}
	return members, nil
}

// fallback picks a font for each character of one text.
type fallback struct {
	fonts   *Fonts
	weight  font.Weight
	order   []*entry
	faces   map[*entry]*font.Face
	choices map[rune]*font.Face
	shaper  shaping.HarfbuzzShaper
}

func (f *Fonts) fallbackFor(name string, bold bool) (*fallback, error) {
	chosen, err := f.named(name)
	if err != nil {
		return nil, err
	}
	chain := &fallback{fonts: f, weight: font.WeightNormal, faces: map[*entry]*font.Face{}, choices: map[rune]*font.Face{}}
	if bold {
		chain.weight = font.WeightBold
	}
	chain.order = closestFirst(chosen, chain.weight)
	for _, shelf := range f.shelves() {
		chain.order = append(chain.order, closestFirst(shelf, chain.weight)...)
	}
	return chain, nil
}

// ResolveFace implements shaping.Fontmap, for text that check has passed.
func (c *fallback) ResolveFace(char rune) *font.Face {
	if invisible(char) {
		char = ' '
	}
	face, known := c.choices[char]
	if !known {
		face = c.find(char)
		c.choices[char] = face
	}
	return face
}

func (c *fallback) check(text []rune) error {
	for _, char := range text {
		if c.ResolveFace(char) == nil {
			return missingGlyph(char)
		}
	}
	return nil
}

func (c *fallback) find(char rune) *font.Face {
	for _, e := range c.order {
		face := c.faceThatMaps(e, char)
		if face == nil {
			continue
		}
		// Some Korean fonts map rare syllables to a blank, and colour emoji
		// have no outline: neither would show.
		glyph, _ := face.NominalGlyph(char)
		outline, ok := face.GlyphDataOutline(glyph)
		if ok && glyph != 0 && (len(outline.Segments) > 0 || char == ' ') {
			return face
		}
	}
	return nil
}

// faceThatMaps parses a font only once its character map has shown a need.
func (c *fallback) faceThatMaps(e *entry, char rune) *font.Face {
	cmap, known := c.fonts.cmaps[e]
	if !known {
		cmap = e.characters()
		c.fonts.cmaps[e] = cmap
	}
	if cmap == nil {
		return nil
	}
	if _, mapped := cmap.Lookup(char); !mapped {
		return nil
	}
	if c.fonts.parsed[e] == nil {
		parsed, err := e.parse()
		if err != nil {
			c.fonts.cmaps[e] = nil
			return nil
		}
		c.fonts.parsed[e] = parsed
	}
	if c.faces[e] == nil {
		c.faces[e] = font.NewFace(c.fonts.parsed[e])
		// A variable font may default to its thinnest weight.
		c.faces[e].SetVariations([]font.Variation{{Tag: opentype.MustNewTag("wght"), Value: float32(c.weight)}})
	}
	return c.faces[e]
}

func invisible(char rune) bool { return unicode.IsSpace(char) || harfbuzz.IsDefaultIgnorable(char) }

func missingGlyph(char rune) error {
	return refuse("missing_glyph", "no font can draw %q (%U); to add one, %s", char, char, howToAddFont)
}

func refuse(code, format string, args ...any) error {
	return job.Permanent(job.Errorf(code, format, args...))
}
