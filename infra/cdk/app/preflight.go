package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"github.com/sluiceq/sluice/infra/cdk"
)

// commandVariable is set by make deploy alone. The CDK tells an app neither its command nor its flags.
const commandVariable = "SLUICE_CDK_COMMAND"

var profileFlag = regexp.MustCompile(`--profile[= ]+["']?([^\s"']+)`)

// preflight says what a deploy will cost, and stops one that the account is too small for.
func preflight(w io.Writer, command string, o options, props cdk.Props) error {
	parts, total, err := props.MonthlyCost()
	if err != nil {
		return err
	}
	about := "about"
	var table string
	for _, part := range parts {
		price := fmt.Sprint("$", part.Dollars)
		if part.Unknown {
			price, about = "see AWS's prices", "more than"
		}
		table += fmt.Sprintf("  %-36s %s\n", part.What, price)
	}
	fmt.Fprintf(w, "This stack costs %s $%d a month before any use, at US East's prices:\n%s", about, total, table)
	if o.Profile == cdk.Cheapest || o.Profile == cdk.Replicated {
		fmt.Fprintf(w, "The profile %s is for trials: it can lose jobs that were accepted.\n", o.Profile)
	}
	if o.AlarmEmail == "" {
		fmt.Fprintln(w, "No alarm_email is set, so alarms reach only those who subscribe to the output AlarmTopic.")
	}

	quota, unreserved, err := concurrency(command)
	if err != nil {
		// The CDK deploys with roles of its own, so the user may rightly lack this permission.
		fmt.Fprintf(w, "Lambda's concurrency quota was not checked (see docs/guides/deploy.md): %v\n", err)
		return nil
	}
	return props.CheckConcurrency(quota, unreserved)
}

func concurrency(command string) (quota, unreserved int, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	profile := ""
	if flag := profileFlag.FindStringSubmatch(command); flag != nil {
		profile = flag[1]
	}
	account, err := config.LoadDefaultConfig(ctx, config.WithSharedConfigProfile(profile), config.WithRegion(os.Getenv("CDK_DEFAULT_REGION")))
	if err != nil {
		return 0, 0, err
	}
	reply, err := lambda.NewFromConfig(account).GetAccountSettings(ctx, &lambda.GetAccountSettingsInput{})
	if err != nil {
		return 0, 0, err
	}
	return int(reply.AccountLimit.ConcurrentExecutions), int(aws.ToInt32(reply.AccountLimit.UnreservedConcurrentExecutions)), nil
}
