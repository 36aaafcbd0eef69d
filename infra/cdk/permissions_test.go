package cdk

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
	"github.com/sluiceq/sluice/shared/config"
)

var everyFunction, usingStores = sortedKeys(functions), []string{api, worker, cpuWorker}

// calls has every AWS call in the code, as "package: service.Operation", with
// the actions that it needs and the functions that make it.
var calls = map[string]struct{ actions, makers []string }{
	"blob: s3.PutObject": {[]string{"s3:PutObject"}, everyFunction},
	// Without ListBucket, a missing object is a 403 and not a 404.
	"blob: s3.GetObject":                    {[]string{"s3:GetObject", "s3:ListBucket"}, everyFunction},
	"blob: s3.HeadObject":                   {[]string{"s3:GetObject", "s3:ListBucket"}, everyFunction},
	"blob: s3.ListObjectsV2":                {[]string{"s3:ListBucket"}, everyFunction},
	"blob: s3.DeleteObjects":                {[]string{"s3:DeleteObject"}, []string{api, dispatcher, worker, reaper}},
	"stores: s3.PutObject":                  {[]string{"s3:PutObject"}, usingStores},
	"stores: s3.GetObject":                  {[]string{"s3:GetObject"}, usingStores},
	"secret: secretsmanager.GetSecretValue": {[]string{"secretsmanager:GetSecretValue"}, everyFunction},
	"email: sesv2.SendEmail":                {[]string{"ses:SendEmail", "ses:SendRawEmail"}, []string{worker}},
	"lambdainvoke: lambda.Invoke":           {[]string{"lambda:InvokeFunction"}, []string{worker}},
	"app: cloudformation.DescribeStacks":    {[]string{"cloudformation:DescribeStacks"}, []string{dispatcher, reaper}},
	"app: gateway.NewConnections":           {[]string{"execute-api:ManageConnections"}, []string{api, dispatcher}},
	"app: lambda.Invoke":                    {[]string{"lambda:InvokeFunction"}, []string{api, dispatcher}},
}

// callsInCode finds each use of an SDK operation's input type, and of the calls that are made without the SDK.
func callsInCode(t *testing.T, folder string, found map[string]bool) {
	err := filepath.WalkDir(folder, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil || strings.HasSuffix(file.Name.Name, "test") {
			return err
		}
		services := map[string]string{}
		for _, spec := range file.Imports {
			if service, ok := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "github.com/aws/aws-sdk-go-v2/service/"); ok {
				local := path.Base(service)
				if spec.Name != nil {
					local = spec.Name.Name
				}
				services[local] = service
			}
		}
		for node := range ast.Preorder(file) {
			if selector, ok := node.(*ast.SelectorExpr); ok {
				from, _ := selector.X.(*ast.Ident)
				if operation, ok := strings.CutSuffix(selector.Sel.Name, "Input"); ok && from != nil && services[from.Name] != "" {
					found[file.Name.Name+": "+services[from.Name]+"."+operation] = true
				}
				if selector.Sel.Name == "NewConnections" {
					found[file.Name.Name+": gateway.NewConnections"] = true
				}
				if from != nil && from.Name == "stackstatus" {
					found[file.Name.Name+": cloudformation.DescribeStacks"] = true
				}
			}
		}
		return nil
	})
	kit.Check(t, err)
}

func TestEveryAWSCallInTheCodeIsListed(t *testing.T) {
	found := map[string]bool{}
	callsInCode(t, "../../shared", found)
	callsInCode(t, "../../functions", found)
	if got, want := sortedKeys(found), sortedKeys(calls); !slices.Equal(got, want) {
		t.Errorf("the code calls\n%s\nbut permissions are checked for\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

// permissions gives the statements of a function's role, by action.
func permissions(t *testing.T, tp *template, function string) map[string][]resource {
	t.Helper()
	role := strings.TrimSuffix(strings.Trim(tp.function(t, function).text("Role"), "<>"), ".Arn")
	tp.Resources[role].expect(t, map[string]string{"ManagedPolicyArns": "", "Policies": ""})
	byAction := map[string][]resource{}
	for _, entry := range tp.one(t, "IAM::Policy", map[string]string{"Roles": "<" + role + ">"}).at("PolicyDocument.Statement").([]any) {
		statement := resource{id: function, Properties: entry.(map[string]any)}
		for action := range strings.FieldsSeq(statement.text("Action")) {
			byAction[action] = append(byAction[action], statement)
		}
	}
	return byAction
}

func TestEachFunctionMayMakeItsCallsAndNoOthers(t *testing.T) {
	for _, function := range everyFunction {
		needed := map[string]bool{"logs:CreateLogStream": true, "logs:PutLogEvents": true}
		for _, call := range calls {
			for _, action := range call.actions {
				if slices.Contains(call.makers, function) {
					needed[action] = true
				}
			}
		}
		// Lambda itself uses the role to join the VPC.
		granted := slices.DeleteFunc(sortedKeys(permissions(t, stacks(t)[configured], function)), func(action string) bool {
			return strings.HasPrefix(action, "ec2:")
		})
		if !slices.Equal(granted, sortedKeys(needed)) {
			t.Errorf("%s may %q, and needs %q", function, granted, sortedKeys(needed))
		}
	}
}

func TestHooksMayMakeTheirCallsAndNoOthers(t *testing.T) {
	found := map[string]bool{}
	callsInCode(t, "../internal/hooks", found)
	needed := map[string]bool{"logs:CreateLogStream": true, "logs:PutLogEvents": true, "iam:PassRole": true}
	// API Gateway's actions are HTTP methods.
	asAction := strings.NewReplacer("hooks: ", "", ".GetAccount", ":GET", ".UpdateAccount", ":PATCH", ".", ":")
	for call := range found {
		needed[asAction.Replace(call)] = true
	}
	granted := permissions(t, stacks(t)[moving], "Hooks")
	if _, reads := granted["secretsmanager:GetSecretValue"]; reads {
		t.Error("the function that every stack has may read a secret")
	}
	mover := permissions(t, stacks(t)[moving], "Mover")
	maps.Copy(granted, mover)
	maps.DeleteFunc(granted, func(action string, _ []resource) bool { return strings.HasPrefix(action, "ec2:") })
	if !slices.Equal(sortedKeys(granted), sortedKeys(needed)) || mover["cloudformation:DescribeStacks"] == nil {
		t.Errorf("they may %q, and need %q", sortedKeys(granted), sortedKeys(needed))
	}
}

func TestPermissionsReachOnlyWhatIsNamed(t *testing.T) {
	const secret = "arn:<Partition>:secretsmanager:<Region>:<AccountId>:secret:"
	const slack = "arn:aws:secretsmanager:us-east-1:111122223333:secret:slack"
	check := func(tp *template, function, action string, want ...string) {
		t.Helper()
		var got []string
		for _, statement := range permissions(t, tp, function)[action] {
			got = append(got, strings.Fields(statement.text("Resource"))...)
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			t.Errorf("%s may %s on %q, want %q", function, action, got, want)
		}
	}
	tp := stacks(t)[configured]
	setting := func(function, name string) string {
		return tp.function(t, function).text("Environment.Variables." + name)
	}
	arn := func(ref string) string { return strings.TrimSuffix(ref, ">") + ".Arn>" }
	redis := setting(api, "REDIS_PASSWORD_SECRET")

	check(tp, api, "secretsmanager:GetSecretValue", redis, setting(api, "SLUICE_ADMIN_KEY_SECRET"))
	check(tp, worker, "secretsmanager:GetSecretValue", redis, slack, slack+"-??????",
		secret+"openai-key-??????", secret+"llm-key-??????", secret+"crm-token-??????", secret+"alerts-url-??????",
		secret+"push-secret-??????", secret+"sms-key-??????")
	for _, function := range []string{dispatcher, cpuWorker, reaper} {
		check(tp, function, "secretsmanager:GetSecretValue", redis)
	}
	for _, function := range []string{dispatcher, reaper} {
		check(tp, function, "cloudformation:DescribeStacks", setting(function, "SLUICE_STACK"))
	}
	for _, function := range []string{dispatcher, worker, cpuWorker, reaper} {
		check(stacks(t)[borrowed], function, "secretsmanager:GetSecretValue", secret+"their-redis-??????", secret+"otlp-??????")
	}

	tp.function(t, api).expect(t, map[string]string{"Environment.Variables.SLUICE_DISPATCHER_FUNCTION": "<" + tp.function(t, dispatcher).id + ">"})
	tp.function(t, dispatcher).expect(t, map[string]string{
		"Environment.Variables.SLUICE_WORKER_FUNCTION":     "<" + tp.function(t, worker).id + ">",
		"Environment.Variables.SLUICE_CPU_WORKER_FUNCTION": "<" + tp.function(t, cpuWorker).id + ">",
	})
	check(tp, api, "lambda:InvokeFunction", arn(setting(api, "SLUICE_DISPATCHER_FUNCTION")))
	check(tp, dispatcher, "lambda:InvokeFunction", arn(setting(dispatcher, "SLUICE_WORKER_FUNCTION")), arn(setting(dispatcher, "SLUICE_CPU_WORKER_FUNCTION")))
	check(tp, worker, "lambda:InvokeFunction", "arn:<Partition>:lambda:<Region>:<AccountId>:function:make-report",
		"arn:<Partition>:lambda:<Region>:111122223333:function:score:live", "arn:aws:lambda:eu-west-1:111122223333:function:remote")

	for _, function := range everyFunction {
		objects := []string{arn(setting(function, "SLUICE_BUCKET")) + "/*"}
		if function != cpuWorker {
			check(tp, function, "s3:DeleteObject", objects...)
		}
		if slices.Contains(usingStores, function) {
			objects = append(objects, "arn:<Partition>:s3:::shop-images/products/*", "arn:<Partition>:s3:::shop-reports/*")
		}
		check(tp, function, "s3:PutObject", objects...)
		check(tp, function, "s3:GetObject", objects...)
		check(tp, function, "s3:ListBucket", arn(setting(function, "SLUICE_BUCKET")))
	}
	permissions(t, tp, worker)["ses:SendEmail"][0].expect(t, map[string]string{
		"Condition": "{StringLike={ses:FromAddress=news@example.com *@example.org}}"})
	check(stacks(t)[plain], worker, "ses:SendEmail")
	check(stacks(t)[plain], worker, "lambda:InvokeFunction")
	check(stacks(t)[noVpc], worker, "ec2:CreateNetworkInterface")
}

// A secret that is added to the file's format needs a line in secretsOf.
func TestEverySecretInTheFileFormatIsFound(t *testing.T) {
	planted := 0
	var plant func(v reflect.Value)
	plant = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Map:
			item := reflect.New(v.Type().Elem()).Elem()
			plant(item)
			v.Set(reflect.MakeMap(v.Type()))
			v.SetMapIndex(reflect.ValueOf("name"), item)
		case reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			plant(v.Index(0))
		case reflect.Struct:
			for field, value := range v.Fields() {
				if value.Kind() == reflect.String && strings.HasSuffix(field.Name, "Secret") {
					value.SetString("planted")
					planted++
				}
				plant(value)
			}
		}
	}
	var file config.File
	plant(reflect.ValueOf(&file).Elem())
	if found := secretsOf(file); len(found) != planted || planted == 0 {
		t.Errorf("found %q of %d secrets", sortedKeys(found), planted)
	}
}
