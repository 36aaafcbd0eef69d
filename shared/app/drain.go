package app

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
)

// drain waits for ctx to end. If a SIGTERM ended it, it calls begin, and goes on
// waiting until working ends with the last job, the time is up, or Ctrl-C comes.
func (a *App) drain(ctx, working context.Context, begin func(context.Context)) {
	if <-ctx.Done(); !isTerminated(ctx) {
		return
	}
	ctx, stop := signal.NotifyContext(working, os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, a.settings.Drain)
	defer cancel()
	slog.Info("draining: running jobs may end, and no other starts", "for", a.settings.Drain.String())
	begin(ctx)
	<-ctx.Done()
}

// isTerminated goes by the cause's text, which is all that signal.NotifyContext tells of its signal.
func isTerminated(ctx context.Context) bool {
	return strings.HasPrefix(context.Cause(ctx).Error(), syscall.SIGTERM.String()+" signal")
}
