package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/sluiceq/sluice/shared/app"
	"github.com/sluiceq/sluice/shared/config"
)

func configCommand() *cobra.Command {
	group := &cobra.Command{Use: "config", Short: "Work with the configuration"}
	group.AddCommand(&cobra.Command{
		Use:   "check [FILE]",
		Short: "Check the environment and the configuration file, as a start would",
		Long: `Check the environment and the configuration file, as a start would.

FILE takes the place of SLUICE_CONFIG. Each fault is printed with its line, and
the exit code is then 1. Nothing is connected to, and no secret is read.`,
		Args: cobra.MaximumNArgs(1),
		RunE: checkConfig,
	})
	return group
}

func checkConfig(_ *cobra.Command, files []string) error {
	for _, file := range files {
		// Read by itself, the file's faults are not put down to the variable.
		if _, err := config.ReadFile(file); err != nil {
			return err
		}
		_ = os.Setenv("SLUICE_CONFIG", file) // A path that could be read is a valid value.
	}
	settings, err := config.Load()
	if err != nil {
		return err
	}
	settings.RedisURL = cmp.Or(settings.RedisURL, "redis://127.0.0.1") // As serve, this needs none.
	sluice, err := app.New(settings)
	if err != nil {
		return err
	}
	if settings.ConfigPath == "" {
		fmt.Println("The environment is valid. There is no file to check: name one, or set SLUICE_CONFIG.")
	} else {
		fmt.Printf("%s and the environment are valid.\n", settings.ConfigPath)
	}
	return sluice.Close()
}
