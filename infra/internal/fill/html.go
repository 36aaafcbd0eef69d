package fill

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
)

var (
	// mark stands for a hole while the HTML is read. Its spaces break it up in a name, and in a value without quotes.
	mark = regexp.MustCompile(`sluicehole (\d+) end`)

	linkAttributes = []string{"href", "src", "action", "formaction", "background", "poster", "cite", "data", "xlink:href"}
	// rawElements hold text in which an entity means nothing.
	rawElements = []string{"script", "style", "iframe", "noembed", "noframes", "noscript", "plaintext", "xmp"}

	wholeLink  = only(`(?i)^((https?://|mailto:|tel:|cid:|data:image/(png|jpeg|gif|webp)[;,]).*)?$`, "is a whole link, and must begin with https://, http://, mailto:, tel: or cid:")
	styleValue = only(`^[\pL\pN #%.,-]*$`, "is in a style, and can hold only a colour, a size or a name")
)

// page is HTML whose holes are being placed. html/template is of no use here: it drops the comments
// that mail for Outlook needs, and lets a cell in a link add to its path and its query.
type page struct {
	holes  []*hole
	placed map[*hole]bool
}

func (t text) asHTML() error {
	marked := t.literals[0]
	for i, literal := range t.literals[1:] {
		marked += "sluicehole " + strconv.Itoa(i) + " end" + literal
	}
	p := page{t.holes, map[*hole]bool{}}
	if err := p.read(marked); err != nil {
		return err
	}
	for _, h := range t.holes {
		if !p.placed[h] {
			return h.fault("must stand in the HTML's text, or in the quoted value of an attribute that is no script")
		}
	}
	t.escapeAll(always(html.EscapeString))
	return nil
}

func (p page) read(marked string) (err error) {
	tokens, inRaw := html.NewTokenizer(strings.NewReader(marked)), false
	for err == nil && tokens.Next() != html.ErrorToken {
		raw := string(tokens.Raw())
		token := tokens.Token()
		switch {
		case token.Type == html.TextToken && !inRaw:
			err = p.place(token.Data).asProse()
		case token.Type == html.CommentToken && strings.HasPrefix(raw, "<!--"):
			err = p.read(raw[len("<!--"):])
		}
		for _, attribute := range token.Attr {
			err = cmp.Or(err, p.readAttribute(attribute))
		}
		inRaw = token.Type != html.EndTagToken && token.Type != html.TextToken && slices.Contains(rawElements, token.Data)
	}
	return err
}

func (p page) readAttribute(attribute html.Attribute) error {
	if name := attribute.Key; strings.HasPrefix(name, "on") || name == "srcdoc" || name == "srcset" {
		return nil
	}
	switch value, isLink := p.place(attribute.Val), slices.Contains(linkAttributes, attribute.Key); {
	case attribute.Key == "style":
		value.escapeAll(styleValue)
	case isLink && value.isOneCell():
		value.escapeAll(wholeLink)
	case isLink:
		return value.asURL()
	default:
		return value.asProse()
	}
	return nil
}

// place gives a piece of the page as a text that shares its holes.
func (p page) place(marked string) text {
	piece := text{literals: mark.Split(marked, -1)}
	for _, match := range mark.FindAllStringSubmatch(marked, -1) {
		if i, _ := strconv.Atoi(match[1]); i < len(p.holes) {
			piece.holes, p.placed[p.holes[i]] = append(piece.holes, p.holes[i]), true
		}
	}
	return piece
}
