// The sluice command runs all of Sluice in one process or a standing worker, and checks its configuration.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func main() {
	root := &cobra.Command{
		Use: "sluice", Short: "Sluice is a job queue for slow work", Version: version(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetVersionTemplate("sluice {{.Version}}\n")
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w: see %s --help", err, command.CommandPath())
	})
	root.AddCommand(serveCommand(), workerCommand(), configCommand(), &cobra.Command{
		Use: "version", Short: "Print the version", Args: cobra.NoArgs,
		Run: func(*cobra.Command, []string) { fmt.Println("sluice", root.Version) },
	})
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "sluice:", err)
		os.Exit(1)
	}
}

// version is the module's, which go install and go build take from the tag or the commit.
func version() string {
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("%s %s %s/%s", build.Main.Version, build.GoVersion, runtime.GOOS, runtime.GOARCH)
}
