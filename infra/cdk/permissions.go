package cdk

import (
	"slices"
	"strings"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslogs"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssecretsmanager"
	"github.com/aws/jsii-runtime-go"
)

// The statements are written out: CDK's grants give more than the code uses.

func allow(actions *[]*string, resources ...*string) awsiam.PolicyStatement {
	return awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{Actions: actions, Resources: &resources})
}

func (d *deployment) fromThisAccount() *map[string]any {
	return &map[string]any{"StringEquals": map[string]any{"aws:SourceAccount": d.stack().Account()}}
}

func (d *deployment) arn(service, resource string) string {
	return *d.stack().FormatArn(&awscdk.ArnComponents{Service: &service, Resource: &resource})
}

func (d *deployment) newRole(name string, logs awslogs.ILogGroup) awsiam.Role {
	role := awsiam.NewRole(d.scope, new(name+"Role"), &awsiam.RoleProps{
		AssumedBy: awsiam.NewServicePrincipal(new("lambda.amazonaws.com"), nil),
	})
	role.AddToPolicy(allow(jsii.Strings("logs:CreateLogStream", "logs:PutLogEvents"), logs.LogGroupArn()))
	return role
}

// excuseWildcards says why a role's statements name no single resource.
func excuseWildcards(role awsiam.IRole, reason string) {
	// An imported role has none.
	if policy := role.Node().TryFindChild(new("DefaultPolicy")); policy != nil {
		excuse(policy, map[string]string{"IAM5": reason})
	}
}

// letUseStores gives one of Sluice's functions the bucket, Redis's password and the collector's headers.
func (d *deployment) letUseStores(name string, role awsiam.IRole) {
	onBlobs := []string{"s3:GetObject", "s3:PutObject"}
	// The others sweep, or submit jobs and discard the input of one that is refused.
	if name != cpuWorker {
		onBlobs = append(onBlobs, "s3:DeleteObject")
	}
	role.AddToPrincipalPolicy(allow(jsii.Strings(onBlobs...), d.Bucket.ArnForObjects(new("*"))))
	role.AddToPrincipalPolicy(allow(jsii.Strings("s3:ListBucket"), d.Bucket.BucketArn()))
	if key := d.Bucket.EncryptionKey(); key != nil {
		key.Grant(role, new("kms:Decrypt"), new("kms:GenerateDataKey"))
	}
	if d.redis.Password != nil {
		d.letRead(role, d.redis.Password)
	}
	d.letSendSpans(role)
	// The api function reads and writes them for remote workers.
	if name != dispatcher && name != reaper {
		d.letUseOwnBuckets(role)
	}
	excuseWildcards(role, "Blob keys and sockets' ids are made at run time, Lambda needs its network actions on every resource, "+
		"and SES is limited by sender since an address can be verified through any parent domain.")
}

// letUseOwnBuckets gives each store's prefix, with no right to delete or to list.
func (d *deployment) letUseOwnBuckets(role awsiam.IRole) {
	stores := d.settings.File.Stores
	for _, name := range sortedKeys(stores) {
		objects := "arn:" + *d.stack().Partition() + ":s3:::" + stores[name].Bucket + "/" + stores[name].Root() + "*"
		role.AddToPrincipalPolicy(allow(jsii.Strings("s3:GetObject", "s3:PutObject"), &objects))
	}
}

func (d *deployment) letInvoke(caller, callee, setting string) {
	d.Functions[caller].AddEnvironment(&setting, d.Functions[callee].FunctionName(), nil)
	d.Functions[caller].AddToRolePolicy(allow(jsii.Strings("lambda:InvokeFunction"), d.Functions[callee].FunctionArn()))
}

// secretID is what GetSecretValue takes. For a secret imported by name, only
// the name is sure to work.
func secretID(secret awssecretsmanager.ISecret) string {
	if arn := secret.SecretFullArn(); arn != nil {
		return *arn
	}
	return *secret.SecretName()
}

func (d *deployment) letRead(role awsiam.IRole, secret awssecretsmanager.ISecret) {
	arns := d.secretARNs(secretID(secret))
	role.AddToPrincipalPolicy(allow(jsii.Strings("secretsmanager:GetSecretValue"), *jsii.Strings(arns...)...))
	if key := secret.EncryptionKey(); key != nil {
		key.GrantDecrypt(role)
	}
}

// secretARNs matches the secret with a name or ARN. Secrets Manager ends each
// ARN with six random characters, which people leave out.
func (d *deployment) secretARNs(id string) []string {
	const suffix = "-??????"
	switch {
	case isToken(id):
		return []string{id}
	case strings.HasPrefix(id, "arn:"):
		return []string{id, id + suffix}
	default:
		return []string{d.arn("secretsmanager", "secret:"+id+suffix)}
	}
}

// functionARN reads the forms that Invoke takes: an ARN, ACCOUNT:function:NAME or a name.
func (d *deployment) functionARN(name string) string {
	if strings.HasPrefix(name, "arn:") {
		return name
	}
	if account, rest, partial := strings.Cut(name, ":function:"); partial {
		return *d.stack().FormatArn(&awscdk.ArnComponents{Service: new("lambda"), Account: &account, Resource: new("function:" + rest)})
	}
	return d.arn("lambda", "function:"+name)
}

// grantConfigured gives a worker's role what the configuration file names.
func (d *deployment) grantConfigured(role awsiam.IRole) {
	file := d.settings.File
	grant := func(action string, arns []string) {
		if slices.Sort(arns); len(arns) > 0 {
			role.AddToPrincipalPolicy(allow(jsii.Strings(action), *jsii.Strings(slices.Compact(arns)...)...))
		}
	}
	var secrets, callees []string
	for _, secret := range secretsOf(file) {
		secrets = append(secrets, d.secretARNs(secret.Secret)...)
	}
	for _, name := range file.Functions {
		callees = append(callees, d.functionARN(name))
	}
	grant("secretsmanager:GetSecretValue", secrets)
	grant("lambda:InvokeFunction", callees)

	if len(file.Email.Senders) == 0 || file.Email.SMTP.Host != "" {
		return
	}
	var senders []string
	for _, sender := range file.Email.Senders {
		if strings.HasPrefix(sender, "@") {
			sender = "*" + sender
		}
		senders = append(senders, sender)
	}
	// A raw message needs both actions. SES also checks an identity's default
	// configuration set and, in its sandbox, each recipient's identity.
	send := allow(jsii.Strings("ses:SendEmail", "ses:SendRawEmail"), new(d.arn("ses", "identity/*")), new(d.arn("ses", "configuration-set/*")))
	send.AddCondition(new("StringLike"), map[string]any{"ses:FromAddress": senders})
	role.AddToPrincipalPolicy(send)
}
