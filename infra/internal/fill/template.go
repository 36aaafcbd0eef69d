package fill

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Template is a job whose strings hold {{column}}.
type Template struct {
	Kind string
	// Columns are the names that it holds, each once.
	Columns []string

	// bodyType is the Content-Type that an http.request gives.
	bodyType string
	// The job is these pieces of JSON, with a field between each two.
	pieces []string
	fields []field
}

type filler func(cells []string) (string, error)

// field is a string that has holes.
type field struct {
	path string
	fill filler
}

// Parse reads a job's JSON. It refuses a hole where no cell could stay text.
func Parse(source []byte) (*Template, error) {
	whole := jsontext.Value(bytes.TrimPrefix(source, []byte("\ufeff"))).Clone()
	if err := whole.Compact(jsontext.AllowInvalidUTF8(false), jsontext.AllowDuplicateNames(false)); err != nil {
		return nil, fmt.Errorf("is not valid JSON in UTF-8, with each {{column}} inside a string: %w", err)
	}
	var job struct {
		Kind     string
		CustomID json.RawMessage `json:"custom_id"`
		Input    struct{ Headers map[string]any }
	}
	_ = json.Unmarshal(whole, &job) // An input may have any shape.
	if job.Kind == "" || strings.Contains(job.Kind, "{{") {
		return nil, errors.New(`must be one job with its kind written out, as in {"kind": "echo", "input": "{{text}}"}`)
	}
	if job.CustomID != nil {
		return nil, errors.New("custom_id: is set for each row already: put a name of your own in metadata")
	}
	t := &Template{Kind: job.Kind}
	for name, value := range job.Input.Headers {
		if strings.EqualFold(name, "Content-Type") {
			t.bodyType = strings.ToLower(fmt.Sprint(value))
		}
	}
	return t, t.split(whole)
}

func (t *Template) split(whole jsontext.Value) error {
	tokens, copied := jsontext.NewDecoder(bytes.NewReader(whole)), 0
	for int(tokens.InputOffset()) < len(whole) {
		if tokens.PeekKind() != '"' {
			if _, err := tokens.ReadToken(); err != nil {
				return err
			}
			continue
		}
		quoted, err := tokens.ReadValue()
		if err != nil {
			return err
		}
		end, path := int(tokens.InputOffset()), slices.Collect(tokens.StackPointer().Tokens())
		source, _ := jsontext.AppendUnquote(nil, quoted) // Compact has checked it.
		if !placeholder.Match(source) {
			continue
		}
		next := field{path: strings.Join(path, ".")}
		if whole[end] == ':' {
			return fmt.Errorf("%s: a cell cannot be a key", next.path)
		}
		if next.fill, err = t.fillerFor(path, t.parse(string(source)), inReference(whole, path)); err != nil {
			return fmt.Errorf("%s: %w", next.path, err)
		}
		t.pieces, t.fields, copied = append(t.pieces, string(whole[copied:end-len(quoted)])), append(t.fields, next), end
	}
	t.pieces = append(t.pieces, string(whole[copied:]))
	return nil
}

// inReference reports whether a string is in an object that names a parent's result.
func inReference(value []byte, path []string) bool {
	var members map[string]json.RawMessage
	for _, step := range path {
		var items []json.RawMessage
		if members = nil; json.Unmarshal(value, &items) == nil {
			var index int
			_, _ = fmt.Sscan(step, &index)
			value = items[index]
		} else if json.Unmarshal(value, &members) == nil {
			value = members[step]
		}
	}
	return members["$result"] != nil
}

// Job gives the JSON of the job for a row, on one line. Its cells are in the order of Columns.
func (t *Template) Job(cells []string) ([]byte, error) {
	var line []byte
	for i, field := range t.fields {
		filled, err := field.fill(cells)
		if err == nil {
			line, err = jsontext.AppendQuote(append(line, t.pieces[i]...), filled)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.path, err)
		}
	}
	return append(line, t.pieces[len(t.fields)]...), nil
}

// Chat describes a prompt for each row.
type Chat struct {
	Model, System, Prompt string
	MaxTokens             int
	Temperature           *float64
}

// Template gives the llm.chat job.
func (c Chat) Template() (*Template, error) {
	type message struct {
		Role    string `json:"role"`
		Content string `json:"content"`
	}
	input := struct {
		Model       string    `json:"model"`
		Messages    []message `json:"messages"`
		MaxTokens   int       `json:"max_completion_tokens,omitempty"`
		Temperature *float64  `json:"temperature,omitempty"`
	}{c.Model, []message{{"system", c.System}, {"user", c.Prompt}}, c.MaxTokens, c.Temperature}
	if c.System == "" {
		input.Messages = input.Messages[1:]
	}
	source, err := json.Marshal(input)
	template, bad := Parse(fmt.Appendf(nil, `{"kind":"llm.chat","input":%s}`, source))
	return template, cmp.Or(err, bad)
}
