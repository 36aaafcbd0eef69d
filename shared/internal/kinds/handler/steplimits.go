package handler

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits of one step. Those of a whole job are in the queue's scripts.
const (
	MaxStepNameBytes  = 256
	MaxStepValueBytes = 4 << 20
	MaxChildrenInCall = 1000
)

// CheckStepName says what is wrong with the name of a step or a signal.
func CheckStepName(name string) error {
	if name == "" || len(name) > MaxStepNameBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("must be 1 to %d bytes of text, with no control character", MaxStepNameBytes)
	}
	return nil
}

// CheckSize refuses a step that is too large by itself.
func (s Step) CheckSize() error {
	if len(s.Value)+len(s.Call) > MaxStepValueBytes {
		return &StepRefusal{"steps_too_large", fmt.Sprintf("a step's value or call may be at most %d MiB: keep large data in files", MaxStepValueBytes>>20)}
	}
	return nil
}
