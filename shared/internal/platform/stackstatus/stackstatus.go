// Package stackstatus asks CloudFormation about one stack. The SDK's client for
// that service would add a sixth to the start of every function, for one rare call.
package stackstatus

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sluiceq/sluice/shared/internal/platform/awsconfig"
	"github.com/sluiceq/sluice/shared/internal/platform/outbound"
)

// Stack is what DescribeStacks says. ParentID is empty unless it is nested.
type Stack struct {
	Status   string `xml:"DescribeStacksResult>Stacks>member>StackStatus"`
	ParentID string `xml:"DescribeStacksResult>Stacks>member>ParentId"`
}

// Describe makes one try.
func Describe(ctx context.Context, stackID string) (Stack, error) {
	req, err := signedRequest(ctx, url.Values{"Action": {"DescribeStacks"}, "Version": {"2010-05-15"}, "StackName": {stackID}}.Encode())
	if err != nil {
		return Stack{}, err
	}
	resp, err := outbound.Do(outbound.Trusted(0), req)
	if err != nil {
		return Stack{}, err
	}
	defer resp.Body.Close()
	var reply struct {
		Stack
		Refusal string `xml:"Error>Message"`
	}
	if err := xml.NewDecoder(resp.Body).Decode(&reply); err != nil || reply.Status == "" {
		return Stack{}, fmt.Errorf("CloudFormation answered %d: %s", resp.StatusCode, cmp.Or(reply.Refusal, "it described no stack"))
	}
	return reply.Stack, nil
}

func signedRequest(ctx context.Context, form string) (*http.Request, error) {
	config, err := awsconfig.Load(ctx)
	if err != nil {
		return nil, err
	}
	credentials, err := config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, err
	}
	usual := "https://cloudformation." + config.Region + ".amazonaws.com"
	if strings.HasPrefix(config.Region, "cn-") {
		usual += ".cn"
	}
	address := cmp.Or(os.Getenv("AWS_ENDPOINT_URL_CLOUDFORMATION"), aws.ToString(config.BaseEndpoint), usual)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, strings.TrimSuffix(address, "/")+"/", strings.NewReader(form))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req, v4.NewSigner().SignHTTP(ctx, credentials, req, fmt.Sprintf("%x", sha256.Sum256([]byte(form))), "cloudformation", config.Region, time.Now())
}
