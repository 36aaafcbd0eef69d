// The sluice command runs Sluice, and calls its API for people and scripts.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// errWorkFailed is wrapped by a command whose request went well, but whose job failed or was cancelled.
var errWorkFailed = errors.New("the work did not succeed")

func main() {
	root := &cobra.Command{
		Use: "sluice", Version: version(), SilenceErrors: true, SilenceUsage: true,
		Long: `Sluice is a job queue for slow work.

The commands that call its API read two variables:
  SLUICE_URL  the API's address (http://127.0.0.1:8000)
  SLUICE_KEY  an API key, unless authentication is off

Exit codes:
  0  success
  1  an error of the command or of its request
  2  the work ran, but a job failed or was cancelled`,
	}
	root.SetVersionTemplate("sluice {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, command.CommandPath())
	})
	addGroup(root, "Run Sluice:", serveCommand(), workerCommand(), configCommand())
	addGroup(root, "Work with jobs:", commands(jobActions, batchActions)...)
	addGroup(root, "Operate it:", commands(queueActions, accessActions, scheduleActions)...)
	root.AddCommand(&cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Println("sluice", root.Version) },
	})
	root.InitDefaultCompletionCmd()
	for _, command := range root.Commands() {
		if command.HasSubCommands() && !command.Runnable() {
			// Otherwise a mistyped subcommand would print the help and succeed.
			command.Args, command.RunE = cobra.NoArgs, func(command *cobra.Command, _ []string) error { return command.Help() }
		}
	}
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", printableLines(err.Error()))
		if errors.Is(err, errWorkFailed) {
			os.Exit(2)
		}
		os.Exit(1)
	}
}

// addGroup lists the commands under a heading of their own in the help.
func addGroup(root *cobra.Command, heading string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: heading, Title: heading})
	for _, command := range commands {
		command.GroupID = heading
		root.AddCommand(command)
	}
}

// version is the module's, which go install and go build take from the tag or the commit.
func version() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("%s %s %s/%s", build.Main.Version, build.GoVersion, runtime.GOOS, runtime.GOARCH)
}
