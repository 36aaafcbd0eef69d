// Package fill makes a job of a template and a row. Wherever a cell goes, it stays text.
package fill

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var placeholder = regexp.MustCompile(`\\\{\{|\{\{\s*([^{}\s][^{}]*?)\s*\}\}`)

// text is a string with holes in it. It has one literal more than it has holes.
type text struct {
	literals []string
	holes    []*hole
}

// hole is one {{column}}.
type hole struct {
	// column is its place among the template's columns.
	column int
	name   string
	// escapes are applied to its cell in order.
	escapes []escape
}

// escape gives what stands for a cell in some syntax, or says why nothing can.
type escape func(cell string) (string, error)

// parse notes the columns that a string names. \{{ stands for {{ itself.
func (t *Template) parse(source string) text {
	parsed, copied := text{literals: []string{""}}, 0
	for _, match := range placeholder.FindAllStringSubmatchIndex(source, -1) {
		last := &parsed.literals[len(parsed.holes)]
		if *last, copied = *last+source[copied:match[0]], match[1]; match[2] < 0 {
			*last += "{{"
			continue
		}
		name := source[match[2]:match[3]]
		if !slices.Contains(t.Columns, name) {
			t.Columns = append(t.Columns, name)
		}
		parsed.literals, parsed.holes = append(parsed.literals, ""), append(parsed.holes, &hole{column: slices.Index(t.Columns, name), name: name})
	}
	parsed.literals[len(parsed.holes)] += source[copied:]
	return parsed
}

// isOneCell reports whether it is a hole and nothing else.
func (t text) isOneCell() bool {
	return len(t.holes) == 1 && strings.TrimSpace(t.literals[0]+t.literals[1]) == ""
}

// standIn takes a hole's place where the text around another is looked at.
const standIn = "x"

// around gives the text before a hole and after it.
func (t text) around(i int) (before, after string) {
	return strings.Join(t.literals[:i+1], standIn), strings.Join(t.literals[i+1:], standIn)
}

func (t text) escapeAll(how escape) {
	for _, h := range t.holes {
		h.add(how)
	}
}

func (h *hole) add(how escape) { h.escapes = append(h.escapes, how) }

func (t text) fill(cells []string) (string, error) {
	var filled strings.Builder
	for i, h := range t.holes {
		cell := cells[h.column]
		for _, escape := range h.escapes {
			var err error
			if cell, err = escape(cell); err != nil {
				return "", h.fault(err.Error())
			}
		}
		filled.WriteString(t.literals[i])
		filled.WriteString(cell)
	}
	return filled.String() + t.literals[len(t.holes)], nil
}

func (h *hole) fault(message string) error { return fmt.Errorf("{{%s}} %s", h.name, message) }

func always(change func(string) string) escape {
	return func(cell string) (string, error) { return change(cell), nil }
}

// only lets through, without the space around it, a cell that matches a pattern.
func only(pattern, otherwise string) escape {
	allowed := regexp.MustCompile(pattern)
	return func(cell string) (string, error) {
		if cell = strings.TrimSpace(cell); !allowed.MatchString(cell) {
			return "", errors.New(otherwise)
		}
		return cell, nil
	}
}
