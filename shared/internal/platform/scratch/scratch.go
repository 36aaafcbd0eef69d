// Package scratch makes temporary files for users' data, which must not outlast the process.
package scratch

import "os"

// File loses its name at once where the system allows that, so that not even a crash leaves it behind.
type File struct {
	*os.File
	named bool
}

// New makes an empty one.
func New() (*File, error) {
	file, err := os.CreateTemp("", "sluice-")
	if err != nil {
		return nil, err
	}
	return &File{File: file, named: os.Remove(file.Name()) != nil}, nil
}

// Close deletes it.
func (f *File) Close() {
	if f.File.Close(); f.named {
		_ = os.Remove(f.Name())
	}
}
