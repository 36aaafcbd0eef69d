package fill

import (
	"html"
	"regexp"
	"slices"
	"strings"
)

// The fields whose strings have a syntax, by their paths. A kind of one's own gets the same for an html or a url.
var (
	addressField = regexp.MustCompile(`^email\.send input\.(from|to|cc|bcc|reply_to)(\.\d+)?$`)
	htmlField    = regexp.MustCompile(` input\.(.*[._])?html$`)
	urlField     = regexp.MustCompile(`[ ._]url$|^(image|video|email|lambda)\.\w+ input\.(.*\.)?(image|video|source|files\.[^.]+)$`)
	// In a prompt, a link is only more text for the model to read.
	promptField = regexp.MustCompile(`^llm\.\w+ input\.`)
)

// fillerFor chooses how the cells of one string stay text.
func (t *Template) fillerFor(path []string, value text, inReference bool) (filler, error) {
	if len(value.holes) == 0 {
		return value.fill, nil
	}
	first := value.holes[0]
	if inReference {
		return nil, first.fault("cannot stand in a reference to a result")
	}
	joined := slices.Index(path, "$join")
	if joined >= 0 {
		path = path[:joined]
	}
	name := t.Kind + " " + strings.ToLower(strings.Join(path, "."))
	isBody := name == "http.request input.body"
	var err error
	switch {
	case addressField.MatchString(name):
		if joined < 0 {
			return value.asAddress(), nil
		}
	case htmlField.MatchString(name), isBody && strings.Contains(t.bodyType, "html"):
		err = value.asHTML()
	case isBody && strings.Contains(t.bodyType, "json"):
		err = first.fault("cannot stand in JSON that is written as a string: give the body as an object")
	case isBody && strings.Contains(t.bodyType, "multipart"):
		err = first.fault("cannot stand in a multipart body")
	case isBody && strings.Contains(t.bodyType, "xml"):
		value.escapeAll(always(html.EscapeString))
	case isBody && strings.Contains(t.bodyType, "urlencoded"):
		value.escapeAll(always(percentEncode))
	case name == "http.request input.path":
		if !strings.HasPrefix(value.literals[0], "?") {
			value.literals[0] = "/" + strings.TrimPrefix(value.literals[0], "/")
		}
		err = value.asURL()
	case name == t.Kind+" save_to.key":
		value.escapeAll(fileName)
	case urlField.MatchString(name), startsURL.MatchString(strings.Join(value.literals, standIn)):
		err = value.asURL()
	case promptField.MatchString(name):
		return value.fill, nil
	default:
		return value.fill, value.asProse()
	}
	if joined >= 0 {
		return nil, first.fault("cannot stand in this $join, since the other parts decide what it would mean")
	}
	return value.fill, err
}
