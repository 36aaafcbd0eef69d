//go:build unix

// Throwaway deploys a stack of its own to AWS, tries it, and removes it. See docs/guides/test-aws.md.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/secretsmanager"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/jsii-runtime-go"

	"github.com/sluiceq/sluice/infra/cdk"
	"github.com/sluiceq/sluice/infra/test/checks"
)

const (
	namePrefix = "SluiceThrowaway-"
	// ownerTag has the stack's own name as its value. No stack without it is removed.
	ownerTag = "sluice:throwaway"
)

// throwaway is one stack, in the account and region of the user's AWS settings.
type throwaway struct {
	name, account string
	aws           aws.Config
	report        io.Writer
	// poll is the time between looks at a stack that is being deleted.
	poll time.Duration
}

func main() {
	o := options{context: map[string]any{}}
	flag.StringVar((*string)(&o.profile), "profile", string(cdk.Durable), "the profile to try")
	flag.StringVar(&o.sender, "mail-from", "", "an address that SES has verified")
	flag.StringVar(&o.ffmpeg, "ffmpeg", "", "a layer's ARN, or a folder with bin/ffmpeg")
	flag.StringVar(&o.zones, "zones", "", "two availability zones, with a comma between")
	cli := flag.String("cli", "", "the CDK CLI's package, for npx")
	leftover := flag.String("remove", "", "only remove the stack of this name, which an earlier run has left")
	flag.Parse()
	if err := run(o, *cli, *leftover); err != nil {
		fmt.Fprintln(os.Stderr, "test-aws:", err)
		os.Exit(1)
	}
}

func run(o options, cli, leftover string) error {
	t, err := connect(context.Background(), os.Stdout)
	if err != nil {
		return err
	}
	if leftover != "" {
		t.name = leftover
		return t.remove()
	}
	dir, err := os.MkdirTemp("", "sluice-throwaway-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	assembly, err := t.synthesize(dir, o)
	jsii.Close()
	if err != nil {
		return err
	}
	return t.live(cli, assembly, func(ctx context.Context, outputs map[string]string) error { return t.check(ctx, o, outputs) })
}

func connect(ctx context.Context, report io.Writer) (*throwaway, error) {
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return nil, err
	}
	if settings.Region == "" {
		return nil, errors.New("set AWS_REGION, or an AWS_PROFILE that has a region")
	}
	caller, err := sts.NewFromConfig(settings).GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{})
	if err != nil {
		return nil, fmt.Errorf("needs AWS credentials: %w", err)
	}
	name := namePrefix + strings.ToLower(rand.Text()[:10])
	return &throwaway{name: name, account: *caller.Account, aws: settings, report: report, poll: 15 * time.Second}, nil
}

// live deploys the stack, checks it, and removes it whatever happens.
func (t *throwaway) live(cli, assembly string, check func(ctx context.Context, outputs map[string]string) error) (err error) {
	// The signals stay caught during the removal, so a second Ctrl-C does not cut it short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Ctrl-C also ends whatever reads this program's output.
	signal.Ignore(syscall.SIGPIPE)
	if taken, err := t.describe(ctx, t.name); taken != nil || err != nil {
		return errors.Join(fmt.Errorf("cannot be sure that the name %s is free", t.name), err)
	}
	fmt.Fprintf(t.report, "Deploying %s to account %s in %s. Should this program be killed, run:\n  %s\n", t.name, t.account, t.aws.Region, t.removeCommand())
	defer func() { err = errors.Join(err, t.remove()) }()

	if err := t.deploy(ctx, cli, assembly); err != nil {
		return fmt.Errorf("the deploy did not finish: %w", err)
	}
	stack, err := t.describe(ctx, t.name)
	if stack == nil {
		return errors.Join(errors.New("cannot read the stack that was deployed"), err)
	}
	outputs := map[string]string{}
	for _, output := range stack.Outputs {
		outputs[*output.OutputKey] = *output.OutputValue
	}
	return check(ctx, outputs)
}

func (t *throwaway) removeCommand() string { return "make test-aws REMOVE=" + t.name }

func (t *throwaway) deploy(ctx context.Context, cli, assembly string) error {
	// Made through a change set, a stack exists for a while without its tags.
	deploy := exec.CommandContext(ctx, "npx", "--yes", cli, "deploy", "--app", assembly, "--method", "direct", "--require-approval", "never", "--progress", "events")
	deploy.Env = append(os.Environ(), "AWS_REGION="+t.aws.Region)
	deploy.Stdout, deploy.Stderr = t.report, t.report
	// All of npx's children must be gone before the removal looks for what they made.
	deploy.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	deploy.Cancel = func() error { return syscall.Kill(-deploy.Process.Pid, syscall.SIGKILL) }
	err := deploy.Run()
	if ctx.Err() != nil {
		// A call that was on its way can still make the stack.
		time.Sleep(t.poll)
		return context.Cause(ctx)
	}
	return err
}

func (t *throwaway) check(ctx context.Context, o options, outputs map[string]string) error {
	key, err := secretsmanager.NewFromConfig(t.aws).GetSecretValue(ctx, &secretsmanager.GetSecretValueInput{SecretId: new(outputs["AdminKey"])})
	if err != nil {
		return fmt.Errorf("read the admin key: %w", err)
	}
	d := checks.Deployment{
		URL: strings.TrimSuffix(outputs["URL"], "/"), Key: aws.ToString(key.SecretString), Patience: 10 * time.Minute,
		Peer: outputs["PeerURL"], Mail: o.sender != "", Video: o.ffmpeg != "",
		AWS: t.aws, WorkerErrors: outputs["WorkerErrors"], DeadLetters: outputs["DeadLetters"],
	}
	return d.Run(ctx, t.report, d.All())
}
