package kit

import (
	"fmt"
	"os"
	"os/exec"
)

// Functions is the pattern of Sluice's own four mains, for Build.
const Functions = "./functions/..."

// Build runs go build in the module's folder, and puts the binaries in dir.
// args are flags and then packages. It shares the build cache with go test.
func Build(dir string, args ...string) error { return build(dir, nil, args) }

// BuildRelease is Build with the flags of a deployment, for this machine. It leaves
// out -trimpath, which changes no speed and would compile everything again.
func BuildRelease(dir string, args ...string) error {
	return build(dir, []string{"CGO_ENABLED=0"}, append([]string{"-tags=lambda.norpc,nodynamic"}, args...))
}

func build(dir string, env, args []string) error {
	cmd := exec.Command("go", append([]string{"build", "-buildvcs=false", "-ldflags=-s -w", "-o", dir + "/"}, args...)...)
	cmd.Dir, cmd.Env = Path("."), append(os.Environ(), env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}
