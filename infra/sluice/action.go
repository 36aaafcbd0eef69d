package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

// action declares a command that calls the API.
type action struct {
	// use is the name and then the arguments: NEEDED, [OPTIONAL] or SEVERAL...
	use, short string
	// more follows short in the help.
	more, example string
	options       []option
	run           func(*call) error
	// under are its subcommands. An action with no run of its own does what the first of them does.
	under []action
}

var (
	usedWord  = regexp.MustCompile(`\[.*?\]|\S+`)
	keySecret = regexp.MustCompile(`^\s*sluice_[0-9A-Z]{26}_`)
)

func commands(lists ...[]action) (made []*cobra.Command) {
	for _, a := range slices.Concat(lists...) {
		made = append(made, a.command())
	}
	return made
}

func (a action) command() *cobra.Command {
	if a.run == nil {
		a.run, a.options = a.under[0].run, a.under[0].options
	}
	c, takes := &call{options: a.options, given: map[string]any{}}, usedWord.FindAllString(a.use, -1)[1:]
	command := &cobra.Command{
		Use: a.use, Short: a.short, Long: strings.TrimSpace(a.short + ".\n\n" + a.more), Example: a.example,
		Args: func(command *cobra.Command, args []string) error { return checkArguments(command, takes, args) },
		RunE: func(command *cobra.Command, args []string) error {
			c.ctx, c.api, c.args = command.Context(), newAPIClient(), args
			if err := c.readOptions(command); err != nil {
				return err
			}
			return c.explain(a.run(c))
		},
		ValidArgsFunction: completeArguments(takes),
	}
	command.Flags().BoolVar(&c.json, "json", false, "print the API's JSON")
	for _, o := range a.options {
		o.addTo(command)
	}
	command.AddCommand(commands(a.under)...)
	return command
}

func checkArguments(command *cobra.Command, takes, args []string) error {
	refuse := func(format string, values ...any) error {
		return fmt.Errorf("%s: see %s --help", fmt.Sprintf(format, values...), command.CommandPath())
	}
	for i, arg := range args {
		if err := checkTyped(arg); err != nil {
			return refuse("argument %d %v", i+1, err)
		}
	}
	switch {
	case len(args) > 0 && command.HasSubCommands():
		var names []string
		for _, sub := range command.Commands() {
			names = append(names, sub.Name())
		}
		return fmt.Errorf("unknown command %q: %s has %s", args[0], command.CommandPath(), strings.Join(names, ", "))
	case len(args) < len(takes) && takes[len(args)][0] != '[':
		return refuse("%s is missing", strings.TrimSuffix(takes[len(args)], "..."))
	case len(args) > len(takes) && !strings.Contains(command.Use, "..."):
		return refuse("%q is an argument too many", args[len(takes)])
	}
	return nil
}

// checkTyped refuses what no argument or option may be. An empty one is often a
// shell variable that was never set, and as a filter it would select everything.
func checkTyped(text string) error {
	switch {
	case text == "":
		return errors.New("is empty")
	case !utf8.ValidString(text):
		return errors.New("is not UTF-8")
	case keySecret.MatchString(text), text == os.Getenv("SLUICE_KEY") && len(text) >= 16:
		return errors.New("is a key's secret, which belongs only in SLUICE_KEY. Name a key by its id, as in sluice_ID_…")
	}
	return nil
}
