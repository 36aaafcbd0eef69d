package fill

import (
	"errors"
	"net/mail"
	"slices"
	"strings"
)

var errAddress = errors.New("must be one mail address")

// asAddress gives what fills in one recipient. In "{{name}} <{{email}}>" the name may hold anything, a comma too.
func (t text) asAddress() filler {
	name, address, hasName := t.cutName()
	return func(cells []string) (string, error) {
		filled, err := address.fill(cells)
		if filled = strings.TrimSpace(filled); err != nil || filled == "" {
			return "", err
		}
		// Only a cell that is the whole recipient may bring a name of its own.
		if parsed, err := mail.ParseAddress(filled); err != nil || parsed.Address != filled && !t.isOneCell() {
			return "", errAddress
		}
		if !hasName {
			return filled, nil
		}
		called, err := name.fill(cells)
		called = strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(strings.Join(strings.Fields(called), " "))
		return `"` + called + `" <` + filled + `>`, err
	}
}

// cutName takes off the brackets around the address, and any quotes around the name.
func (t text) cutName() (name, address text, found bool) {
	at := slices.IndexFunc(t.literals, func(literal string) bool { return strings.Contains(literal, "<") })
	if at < 0 {
		return text{}, t, false
	}
	before, after, _ := strings.Cut(t.literals[at], "<")
	name = text{append(slices.Clone(t.literals[:at]), strings.TrimSuffix(strings.TrimRight(before, " "), `"`)), t.holes[:at]}
	name.literals[0] = strings.TrimPrefix(strings.TrimLeft(name.literals[0], " "), `"`)
	address = text{append([]string{after}, t.literals[at+1:]...), t.holes[at:]}
	last := &address.literals[len(address.holes)]
	*last = strings.TrimSuffix(strings.TrimRight(*last, " "), ">")
	return name, address, true
}
