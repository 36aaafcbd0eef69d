package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"

	"github.com/sluiceq/sluice/shared/job"
)

// bind decodes a document's values strictly. The YAML library's own decoder
// stops at one fault, takes 0.5 as the limit 0, which means none, and 1.10 as
// the text "1.1".
func (r *report) bind(values any) (file File) {
	decoder, _ := mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: &file, TagName: "yaml", SquashTagOption: "inline", DecodeHook: vet})
	// An unknown key hides the faults beside it until vet has dropped it.
	for hidden := true; hidden; {
		hidden = r.addMisfits(decoder.Decode(values))
	}
	return file
}

// unknownKeys are those of one mapping that its type lacks.
type unknownKeys struct {
	error
	names []string
}

// vet refuses a value that does not fit its type, in words for the file's author.
func vet(_, to reflect.Type, value any) (any, error) {
	from, text := reflect.ValueOf(value).Kind(), fmt.Sprint(value)
	switch {
	case to == reflect.TypeFor[job.Duration]():
		var duration job.Duration
		if err := duration.UnmarshalText([]byte(text)); err != nil || duration >= 0 {
			return duration, err
		}
		return nil, errors.New("must not be negative")
	case to.Kind() == reflect.Int:
		if number, err := strconv.ParseUint(text, 10, 31); err == nil {
			return number, nil
		}
		return nil, fmt.Errorf("must be a whole number from 0 to %d, not %.40q", math.MaxInt32, text)
	case to.Kind() == reflect.Float64:
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return number, nil
		}
		return nil, fmt.Errorf("must be a number such as 0.40, with no currency sign, not %.40q", text)
	case to.Kind() == reflect.Struct:
		return value, vetKeys(to, value)
	case from != to.Kind() && shapes[to.Kind()] != "":
		return nil, errors.New("must be " + shapes[to.Kind()])
	}
	return value, nil
}

var shapes = map[reflect.Kind]string{
	reflect.Bool: "true or false, without quotes", reflect.String: "text; put it in quotes",
	reflect.Slice: "a list, such as [a, b]", reflect.Map: "a mapping of names to values",
}

func vetKeys(to reflect.Type, value any) error {
	var known []string
	for _, field := range reflect.VisibleFields(to) {
		if !field.Anonymous && field.Tag.Get("yaml") != "-" {
			known = append(known, field.Tag.Get("yaml"))
		}
	}
	slices.Sort(known)
	pairs, isMapping := value.(map[string]any)
	if !isMapping {
		return errors.New("must be a mapping with keys among: " + strings.Join(known, ", "))
	}
	// A bare "batch:" asks for the defaults. Read as absent, it would have the full price paid.
	if given, has := pairs["batch"]; has && given == nil {
		pairs["batch"] = map[string]any{}
	}
	unknown := slices.DeleteFunc(slices.Collect(maps.Keys(pairs)), func(name string) bool { return slices.Contains(known, name) })
	if len(unknown) == 0 {
		return nil
	}
	for _, name := range unknown {
		delete(pairs, name)
	}
	return unknownKeys{errors.New("is not a known key; the keys here are: " + strings.Join(known, ", ")), unknown}
}

// addMisfits reports whether any of the decoder's faults is an unknown key.
func (r *report) addMisfits(err error) (unknown bool) {
	switch err := err.(type) { //nolint:errorlint // It walks the tree of errors itself.
	case *mapstructure.DecodeError:
		key := r.keyOf(err.Name())
		keys, unknown := errors.AsType[unknownKeys](err)
		for _, name := range keys.names {
			r.add(childKey(key, name), "%v", keys)
		}
		r.require(unknown, key, err.Unwrap().Error())
		return unknown
	case interface{ Unwrap() []error }:
		for _, inner := range err.Unwrap() {
			unknown = r.addMisfits(inner) || unknown
		}
	case interface{ Unwrap() error }:
		return r.addMisfits(err.Unwrap())
	}
	return unknown
}

// keyOf undoes the decoder's way of writing a mapping's names like a list's indexes.
func (r *report) keyOf(path string) string {
	key, rest, more := strings.Cut(path, "[")
	for more {
		var name, fields string
		name, rest, _ = strings.Cut(rest, "]")
		fields, rest, more = strings.Cut(rest, "[")
		if i, err := strconv.Atoi(name); err == nil && r.lines[childKey(key, name)] == 0 {
			key = itemKey(key, i) + fields
		} else {
			key = childKey(key, name) + fields
		}
	}
	return key
}
