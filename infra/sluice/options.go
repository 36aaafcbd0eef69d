package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// option is a flag that stands for a field of a request, or a parameter of its query.
type option struct {
	field string
	shape shape
	help  string
}

// shape is how a flag's text becomes its value, and what the help calls it.
type shape string

const (
	aText     shape = "text"
	aDuration shape = "duration"
	aTime     shape = "time"
	aNumber   shape = "number"
	someNames shape = "names"
	somePairs shape = "name=value"
	aSwitch   shape = ""
)

func flagOf(field string) string {
	return strings.ReplaceAll(strings.TrimSuffix(field, "_usd"), "_", "-")
}

func (o option) addTo(command *cobra.Command) {
	if o.shape == aSwitch {
		command.Flags().Bool(flagOf(o.field), false, o.help)
		return
	}
	command.Flags().StringArray(flagOf(o.field), nil, o.help)
	flag := command.Flags().Lookup(flagOf(o.field))
	flag.Value, flag.DefValue = &typed{shape: o.shape}, ""
	_ = command.RegisterFlagCompletionFunc(flag.Name, completeName(strings.ToUpper(o.field))) // The flag exists, and has no other.
}

// typed keeps a flag's texts for later, since the parser would print a refused one, and it may be a secret.
type typed struct {
	shape shape
	texts []string
}

func (t *typed) Type() string   { return string(t.shape) }
func (t *typed) String() string { return "" }
func (t *typed) Set(text string) error {
	t.texts = append(t.texts, text)
	return nil
}

// readOptions leaves out the flags that were not given, so that the API's defaults hold.
func (c *call) readOptions(command *cobra.Command) (err error) {
	for _, o := range c.options {
		flag := command.Flags().Lookup(flagOf(o.field))
		if texts, takesText := flag.Value.(*typed); takesText && flag.Changed {
			if c.given[o.field], err = texts.value(); err != nil {
				return fmt.Errorf("--%s %w", flag.Name, err)
			}
		} else if flag.Value.String() == "true" {
			c.given[o.field] = true
		}
	}
	return nil
}

func (t *typed) value() (any, error) {
	for _, text := range t.texts {
		if err := checkTyped(text); err != nil {
			return nil, err
		}
	}
	switch {
	case t.shape == someNames:
		names := strings.Split(strings.Join(t.texts, ","), ",")
		for i := range names {
			names[i] = strings.TrimSpace(names[i])
		}
		return names, nil
	case t.shape == somePairs:
		pairs := map[string]string{}
		for _, text := range t.texts {
			name, value, isPair := strings.Cut(text, "=")
			if _, twice := pairs[name]; twice || !isPair {
				return nil, errors.New("takes NAME=VALUE, with each name once")
			}
			pairs[name] = value
		}
		return pairs, nil
	case len(t.texts) > 1:
		return nil, errors.New("is given twice")
	case t.shape == aNumber:
		number, err := strconv.ParseFloat(t.texts[0], 64)
		if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
			return nil, fmt.Errorf("must be a plain number, such as 1000 or 0.5, and is %q", t.texts[0])
		}
		return number, nil
	}
	return t.texts[0], nil
}

// take gives an option that is for the command itself, and keeps it from the API.
func take[T any](c *call, field string) (value T, given bool) {
	value, given = c.given[field].(T)
	delete(c.given, field)
	return value, given
}

// changes gives the options of a command that sets limits, with null for each that --unset names.
func (c *call) changes() (map[string]any, error) {
	unset, _ := take[[]string](c, "unset")
	for _, name := range unset {
		i := slices.IndexFunc(c.options, func(o option) bool { return flagOf(o.field) == flagOf(name) && name != "unset" })
		if i < 0 {
			return nil, fmt.Errorf("--unset takes the names of this command's other options, and %q is none", name)
		}
		if c.given[c.options[i].field] != nil {
			return nil, fmt.Errorf("--%s is both set and unset", flagOf(name))
		}
		c.given[c.options[i].field] = nil
	}
	if len(c.given) == 0 {
		return nil, fmt.Errorf("there is nothing to change: give an option, such as --%s", flagOf(c.options[0].field))
	}
	return c.given, nil
}
