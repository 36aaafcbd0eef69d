package main

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// lineEvery spaces the lines that stand for the bar in a log.
const lineEvery = 30 * time.Second

// meter shows a batch's progress on standard error: as a bar in a terminal, and otherwise as a line now and then.
type meter struct {
	inTerminal bool
	bar        *progressbar.ProgressBar
	// The last line, and when it was printed.
	ended   int
	waiting string
	at      time.Time
}

func newMeter() *meter { return &meter{inTerminal: term.IsTerminal(int(os.Stderr.Fd()))} }

func (m *meter) show(ended, total int, waiting string) {
	if waiting != "" {
		waiting = "waiting: " + printable(waiting)
	}
	if !m.inTerminal {
		if waiting != m.waiting && waiting != "" || m.at.IsZero() || ended != m.ended && time.Since(m.at) >= lineEvery {
			if m.ended, m.waiting, m.at = ended, waiting, time.Now(); waiting != "" {
				waiting = ", " + waiting
			}
			note("%d of %d have ended%s", ended, total, waiting)
		}
		return
	}
	if m.bar == nil {
		m.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(),
			progressbar.OptionSetWidth(24), progressbar.OptionShowDescriptionAtLineEnd())
	}
	m.bar.Describe(waiting)
	_ = m.bar.Set(ended) // A bar that cannot be drawn stops nothing.
}

// end leaves the bar's line.
func (m *meter) end() {
	if m.bar != nil {
		m.bar = nil
		fmt.Fprintln(os.Stderr)
	}
}

func (m *meter) note(format string, values ...any) {
	m.end()
	note(format, values...)
}
