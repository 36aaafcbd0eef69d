package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// ReadFile reads and checks a configuration file. Its error has a line for
// each fault: "sluice.yaml:3: queues.image.concurrency: must not be negative".
// A model may name the provider "llm", which LLM_URL can define later.
func ReadFile(path string) (File, error) { return readFile(path, true) }

func readFile(path string, hasLLMURL bool) (File, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return File{}, err
	}
	if !utf8.Valid(content) {
		return File{}, fmt.Errorf("%s: is not UTF-8 text; save it as UTF-8", path)
	}
	// The parser counts some CRLF line ends twice.
	text := strings.ReplaceAll(strings.TrimPrefix(string(content), "\ufeff"), "\r\n", "\n")
	r := &report{path: path, lines: map[string]int{}}
	file := r.decode(text)
	if len(r.faults) == 0 {
		r.checkFile(file, hasLLMURL)
	}
	if len(r.faults) > 0 {
		// Text pasted from a web page has these, and nobody can see them.
		if before, _, found := strings.Cut(text, "\u00a0"); found {
			r.faults = append(r.faults, fault{strings.Count(before, "\n") + 1, "has a no-break space, which YAML does not take for a space"})
		}
		return File{}, r.err()
	}
	return file, nil
}

// report collects a file's faults. A key is a path such as "models.smart[0].provider".
type report struct {
	path   string
	lines  map[string]int
	faults []fault
}

type fault struct {
	line int
	text string
}

// add blames key's line or, if the key is not written out, its nearest parent's.
func (r *report) add(key, format string, args ...any) {
	written := key
	for r.lines[written] == 0 && written != "" {
		written = written[:max(strings.LastIndexAny(written, ".["), 0)]
	}
	r.faults = append(r.faults, fault{max(r.lines[written], 1), cmp.Or(key, "the file") + ": " + fmt.Sprintf(format, args...)})
}

func (r *report) require(ok bool, key, rule string) {
	if !ok {
		r.add(key, "%s", rule)
	}
}

// parsed reports whether the YAML library succeeded. It keeps only the message
// of an error, whose full text quotes the lines around it.
func (r *report) parsed(err error) bool {
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		r.faults = append(r.faults, fault{located.GetToken().Position.Line, "is not valid YAML: " + located.GetMessage()})
	} else if err != nil {
		r.add("", "%v", err)
	}
	return err == nil
}

func (r *report) err() error {
	slices.SortFunc(r.faults, func(a, b fault) int { return cmp.Or(a.line-b.line, strings.Compare(a.text, b.text)) })
	r.faults = slices.Compact(r.faults)
	errs := make([]error, len(r.faults))
	for i, f := range r.faults {
		errs[i] = fmt.Errorf("%s:%d: %s", r.path, f.line, f.text)
	}
	return errors.Join(errs...)
}

func (r *report) decode(text string) (file File) {
	tree, err := parser.ParseBytes([]byte(text), 0)
	if !r.parsed(err) {
		return file
	}
	documents := slices.DeleteFunc(tree.Docs, func(d *ast.DocumentNode) bool {
		return d.Body == nil || d.Body.Type() == ast.DirectiveType
	})
	if len(documents) == 0 {
		return file
	}
	if len(documents) > 1 {
		r.faults = append(r.faults, fault{documents[1].Body.GetToken().Position.Line, "a second YAML document starts here; remove the --- above it"})
		return file
	}
	r.index("", documents[0].Body)
	var values any
	if r.parsed(yaml.NodeToValue(documents[0].Body, &values)) {
		file = r.bind(values)
	}
	return file
}

// index notes the line of each key under node, and heads off silent misreadings.
func (r *report) index(key string, node ast.Node) {
	switch node := node.(type) {
	case *ast.AnchorNode:
		r.index(key, node.Value)
	case *ast.SequenceNode:
		for i, item := range node.Values {
			r.lines[itemKey(key, i)] = item.GetToken().Position.Line
			r.index(itemKey(key, i), item)
		}
	case *ast.IntegerNode:
		r.require(node.Token.Type != token.OctetIntegerType, key, "YAML reads a number with a 0 in front as octal; remove the 0, or use quotes")
	case *ast.MappingNode:
		// A mapping's own keys override those that it merges, but the library lets the later one win.
		if i := slices.IndexFunc(node.Values, func(pair *ast.MappingValueNode) bool { return pair.Key.IsMergeKey() }); i > 0 {
			node.Values[0], node.Values[i] = node.Values[i], node.Values[0]
		}
		for _, pair := range node.Values {
			name := pair.Key.GetToken()
			child := childKey(key, name.Value)
			r.lines[child] = name.Position.Line
			// YAML reads the tenant 007 as the number 7.
			if scalar, ok := pair.Key.(ast.ScalarNode); ok && fmt.Sprint(scalar.GetValue()) != name.Value {
				r.add(child, "YAML does not read this name as text; put it in quotes")
			}
			r.index(child, pair.Value)
		}
	}
}

func childKey(key, name string) string {
	if key == "" {
		return name
	}
	return key + "." + name
}

func itemKey(key string, i int) string { return fmt.Sprintf("%s[%d]", key, i) }
