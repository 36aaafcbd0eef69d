package sheet

import (
	"io"
	"math"
	"os"
)

// Scratch is a temporary file. It loses its name at once where the system allows that, so that a kill leaves no rows behind.
type Scratch struct {
	*os.File
	named bool
}

// NewScratch makes an empty one.
func NewScratch() (*Scratch, error) {
	file, err := os.CreateTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	return &Scratch{File: file, named: os.Remove(file.Name()) != nil}, nil
}

// FromStart gives a reader with a place of its own.
func (s *Scratch) FromStart() io.Reader { return io.NewSectionReader(s.File, 0, math.MaxInt64) }

// Close deletes it.
func (s *Scratch) Close() {
	if s.File.Close(); s.named {
		_ = os.Remove(s.Name())
	}
}
