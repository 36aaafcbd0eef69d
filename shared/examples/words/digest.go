package main

import (
	"context"
	"time"

	"github.com/sluiceq/sluice/shared/job"
)

// Digest stores a value, calls a child, waits for a signal and sleeps.
var Digest = job.Kind[Text, string]{
	Name: "words.digest",
	Run: func(ctx context.Context, run job.Run, in Text) (string, error) {
		day, err := job.Step(ctx, run, "day", func(context.Context) (string, error) { return time.Now().Format(time.DateOnly), nil })
		if err != nil {
			return "", err
		}
		words, err := job.Call[int](ctx, run, "count", "words.count", in)
		if err != nil || words < 3 {
			return "too short", err
		}
		editor, err := job.WaitFor[string](ctx, run, "editor", 12*time.Hour)
		if err != nil {
			return "", err
		}
		return day + ", by " + editor, job.Sleep(ctx, run, "embargo", time.Hour)
	},
}
