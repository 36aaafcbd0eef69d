package cdk

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslambda"
)

const (
	ownMains   = "github.com/sluiceq/sluice/functions"
	hooksMain  = "github.com/sluiceq/sluice/infra/cdk/hooks"
	configName = "sluice.yaml"
	fontsName  = "fonts"
)

// bundles are the code of each main package, and the font layer's if there is one.
type bundles struct {
	mains        map[string]awslambda.Code
	hooks, fonts awslambda.Code
}

func (d *deployment) bundle() (bundles, error) {
	code := bundles{mains: map[string]awslambda.Code{}}
	root, err := filepath.Abs(filepath.Join(*awscdk.Stage_Of(d.scope).Outdir(), "build."+*d.scope.Node().Addr()))
	if err != nil {
		return code, err
	}
	if err := os.RemoveAll(root); err != nil {
		return code, err
	}
	if d.props.FontsDir != "" {
		layer := filepath.Join(root, "layer")
		if err := copyFonts(d.props.FontsDir, filepath.Join(layer, fontsName)); err != nil {
			return code, fmt.Errorf("fonts: %w", err)
		}
		code.fonts = awslambda.Code_FromAsset(&layer, nil)
	}
	for _, main := range []string{"api", "dispatcher", "worker", "reaper"} {
		dir := filepath.Join(root, main)
		if err := d.bundleMain(main, dir); err != nil {
			return code, err
		}
		code.mains[main] = awslambda.Code_FromAsset(&dir, nil)
	}
	dir := filepath.Join(root, "hooks")
	if err := d.build(hooksMain, dir); err != nil {
		return code, err
	}
	code.hooks = awslambda.Code_FromAsset(&dir, nil)
	return code, nil
}

func (d *deployment) bundleMain(main, dir string) error {
	if d.props.ConfigFile != "" {
		if err := copyFile(d.props.ConfigFile, filepath.Join(dir, configName)); err != nil {
			return err
		}
	}
	return d.build(strings.TrimSuffix(cmp.Or(d.props.Mains, ownMains), "/")+"/"+main, dir)
}

func (d *deployment) build(pkg, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// Commands such as cdk destroy and cdk list need no code.
	if !*d.stack().BundlingRequired() {
		return nil
	}
	fmt.Fprintln(os.Stderr, "Building", pkg)
	bootstrap := filepath.Join(dir, "bootstrap")
	// The same source gives the same bytes, so that a deploy skips what has not changed.
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-tags=lambda.norpc,nodynamic", "-o", bootstrap, pkg)
	build.Env = append(os.Environ(), "GOOS=linux", "GOARCH=arm64", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("go build %s: %w\n%s", pkg, err, output)
	}
	return os.Chmod(bootstrap, 0o755)
}

func copyFonts(from, to string) error {
	found := false
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains([]string{".ttf", ".otf", ".ttc", ".otc"}, strings.ToLower(filepath.Ext(name))) {
			return err
		}
		found = true
		return copyFile(filepath.Join(from, name), filepath.Join(to, name))
	})
	if err == nil && !found {
		err = errors.New("holds no .ttf, .otf, .ttc or .otc file")
	}
	if err != nil {
		return fmt.Errorf("%s: %w", from, err)
	}
	return nil
}

// copyFile follows links, and leaves a file that Lambda's user can read
// whatever the umask.
func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(to, content, 0o644); err != nil {
		return err
	}
	return os.Chmod(to, 0o644)
}
