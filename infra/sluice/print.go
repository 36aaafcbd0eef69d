package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/width"
)

const (
	longestCell  = 80
	longestValue = 2000
)

// printable writes as an escape each character that a terminal would act on. Compact JSON keeps its meaning.
func printable(text string) string { return escapeControls(text, "") }

// printableLines is printable for text that may have lines and tabs.
func printableLines(text string) string {
	return escapeControls(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t")
}

func escapeControls(text, allowed string) string {
	var safe strings.Builder
	for _, r := range text {
		switch {
		case !unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) || strings.ContainsRune(allowed, r):
			safe.WriteRune(r)
		case r == '\n':
			safe.WriteString(`\n`)
		default:
			fmt.Fprintf(&safe, `\u%04x`, r)
		}
	}
	return safe.String()
}

// note tells a person what is not data.
func note(format string, values ...any) {
	fmt.Fprintln(os.Stderr, printable(fmt.Sprintf(format, values...)))
}

func printLine(text string) error {
	_, err := fmt.Println(printable(text))
	return err
}

// printJSON prints one line, or nothing for a reply with no body.
func printJSON(text []byte) error {
	if len(text) == 0 {
		return nil
	}
	return printLine(compactJSON(text))
}

func compactJSON(text []byte) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, text) // It has been parsed before.
	return compact.String()
}

// fact is a value in a reply, and its path there, such as attempts.1.error.code.
type fact struct{ path, value string }

// keptWhole are the fields that hold a user's own JSON.
var keptWhole = map[string]bool{"input": true, "result": true, "value": true, "input_schema": true, "lines": true}

// factsOf flattens a reply in the API's order, so that a new field shows with no change here.
func factsOf(path string, value []byte) (facts []fact) {
	decoder := jsontext.NewDecoder(bytes.NewReader(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	first, _ := decoder.ReadToken() // The reply has been parsed before.
	var names []string
	switch kind := first.Kind(); {
	case keptWhole[path[strings.LastIndex(path, ".")+1:]] && !strings.HasPrefix(path, "metadata."):
		return []fact{{path, compactJSON(value)}}
	case kind == '[' && json.Unmarshal(value, &names) == nil && len(names) > 0:
		return []fact{{path, strings.Join(names, ", ")}}
	case kind == '[' && len(names) == 0:
		return []fact{{path, "none"}}
	case kind == '[' || kind == '{':
		for i := 1; decoder.PeekKind() != ']' && decoder.PeekKind() != '}'; i++ {
			name := strconv.Itoa(i)
			if kind == '{' {
				token, _ := decoder.ReadToken()
				name = token.String()
			}
			member, _ := decoder.ReadValue()
			facts = append(facts, factsOf(strings.TrimPrefix(path+"."+name, "."), member)...)
		}
		return facts
	}
	text := first.String()
	if at, err := time.Parse(time.RFC3339, text); err == nil && (strings.HasSuffix(path, "_at") || path == "waiting.until" || path == "now") {
		text = at.Format(time.RFC3339)
	}
	return []fact{{path, text}}
}

func valuesOf(reply []byte) map[string]string {
	values := map[string]string{}
	for _, f := range factsOf("", reply) {
		values[f.path] = f.value
	}
	return values
}

// show prints a reply with a line for each value.
func (c *call) show(reply json.RawMessage, err error) error {
	if err != nil {
		return err
	} else if c.json {
		return printJSON(reply)
	}
	var rows [][]string
	for _, f := range factsOf("", reply) {
		if f.path != "events_url" && f.path != "socket_url" { // They open the job with no key, and people paste what they see.
			rows = append(rows, []string{f.path, f.value})
		}
	}
	return printTable(rows, longestValue)
}

// confirm is for a change whose reply a person does not need to see.
func (c *call) confirm(reply json.RawMessage, err error, format string, values ...any) error {
	if err != nil {
		return err
	} else if c.json {
		return printJSON(reply)
	}
	note(format, values...)
	return nil
}

// printTable does what text/tabwriter would, which counts a Korean or Chinese letter as one column.
func printTable(rows [][]string, longest int) error {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			if letters := []rune(cell); len(letters) > longest {
				cell = string(letters[:longest-1]) + "…"
			}
			row[i] = printable(cell)
			widths[i] = max(widths[i], columnsOf(row[i]))
		}
	}
	for _, row := range rows {
		for i := range len(row) - 1 {
			row[i] += strings.Repeat(" ", widths[i]-columnsOf(row[i]))
		}
		if err := printLine(strings.Join(row, "  ")); err != nil {
			return err
		}
	}
	return nil
}

func columnsOf(text string) (columns int) {
	for _, r := range text {
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			columns += 2
		} else if !unicode.In(r, unicode.Mn, unicode.Cf) {
			columns++
		}
	}
	return columns
}
