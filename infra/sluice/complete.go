package main

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// completionTimeout is how long a person waits after Tab for a server that is away.
const completionTimeout = time.Second

var (
	priorities = []string{"high", "normal", "low"}
	// fixedNames and liveNames go by what the usage calls an argument, or by an option's field in capitals.
	fixedNames = map[string][]string{
		"STATE":    {"queued", "running", "done", "failed", "cancelled"},
		"ROLE":     {"tenant", "service", "viewer", "monitor", "worker", "admin"},
		"PRIORITY": priorities, "MAX_PRIORITY": priorities, "IF_LOST": {"retry", "fail"}, "SORT": {"backlog", "tokens"},
	}
	liveNames = map[string]listing{"QUEUE": queueList, "KIND": kindList, "KINDS": kindList, "SCHEDULE": scheduleList}
	// plainName has nothing that a shell would act on.
	plainName = regexp.MustCompile(`^\w[\w.-]*$`)
)

func completeArguments(takes []string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
		if len(args) >= len(takes) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return completeName(takes[len(args)])(command, args, begun)
	}
}

func completeName(what string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, begun string) ([]string, cobra.ShellCompDirective) {
		names := slices.Clone(fixedNames[what])
		if list, isLive := liveNames[what]; isLive {
			ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
			defer cancel()
			items, _, _ := list.read(&call{ctx: ctx, api: newAPIClient(), given: map[string]any{}}) // A failure offers nothing.
			for _, item := range items {
				names = append(names, valuesOf(item)["name"])
			}
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, begun) || !plainName.MatchString(name) })
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
