package cdk

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-cdk-go/awscdk/v2"
	cloudwatch "github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatch"
	"github.com/aws/aws-cdk-go/awscdk/v2/awscloudwatchactions"
	"github.com/aws/aws-cdk-go/awscdk/v2/awsiam"
	"github.com/aws/aws-cdk-go/awscdk/v2/awslogs"
	"github.com/aws/aws-cdk-go/awscdk/v2/awssns"
	"github.com/aws/aws-cdk-go/awscdk/v2/interfaces/interfacesawscloudwatch"
	"github.com/aws/jsii-runtime-go"
)

const metricsNamespace = "Sluice"

func oneMinute() awscdk.Duration { return awscdk.Duration_Minutes(new(1.0)) }

// metric is one that the reaper reports for the whole deployment.
func (d *deployment) metric(name, statistic string) cloudwatch.IMetric {
	return cloudwatch.NewMetric(&cloudwatch.MetricProps{
		Namespace: new(metricsNamespace), MetricName: &name, Statistic: &statistic, Period: oneMinute(),
		DimensionsMap: &map[string]*string{"Deployment": &d.settings.Namespace},
	})
}

// byQueue is a line for each queue that has reported the metric.
func (d *deployment) byQueue(name, statistic string) cloudwatch.IMetric {
	return cloudwatch.NewSearchExpression(&cloudwatch.SearchExpressionProps{
		Expression: new(fmt.Sprintf(`SEARCH('{%s,Deployment,Queue} MetricName="%s" Deployment="%s"', '%s', 60)`,
			metricsNamespace, name, d.settings.Namespace, statistic)),
		Label:  new("${PROP('Dim.Queue')}"),
		Period: oneMinute(),
	})
}

func (d *deployment) lambdaMetric(function, name, statistic string) cloudwatch.IMetric {
	return d.Functions[function].Metric(&name, &cloudwatch.MetricOptions{Statistic: &statistic, Period: oneMinute(), Label: &function})
}

func (d *deployment) byFunction(name, statistic string) (metrics []cloudwatch.IMetric) {
	for _, function := range sortedKeys(functions) {
		metrics = append(metrics, d.lambdaMetric(function, name, statistic))
	}
	return metrics
}

func (d *deployment) ofBothWorkers(name string) cloudwatch.IMetric {
	return cloudwatch.NewMathExpression(&cloudwatch.MathExpressionProps{
		Expression: new("FILL(io, 0) + FILL(cpu, 0)"), Label: &name, Period: oneMinute(),
		UsingMetrics: &map[string]cloudwatch.IMetric{"io": d.lambdaMetric(worker, name, "Sum"), "cpu": d.lambdaMetric(cpuWorker, name, "Sum")},
	})
}

// redisFailures counts them in the reaper's log, since without Redis it has no metrics to write.
func (d *deployment) redisFailures() cloudwatch.IMetric {
	return awslogs.NewMetricFilter(d.scope, new("RedisFailures"), &awslogs.MetricFilterProps{
		LogGroup:      d.Functions[reaper].LogGroup(),
		FilterPattern: awslogs.FilterPattern_AllTerms(new("Redis is unavailable")),
		// A filter on plain text can give its metric no dimension.
		MetricNamespace: new(metricsNamespace + "/" + d.settings.Namespace), MetricName: new("RedisFailures"),
	}).Metric(&cloudwatch.MetricOptions{Statistic: new("Sum"), Period: oneMinute()})
}

// lookBack is how many minutes an alarm looks at.
const lookBack = 5.0

func (d *deployment) addAlarms() (alarms []interfacesawscloudwatch.IAlarmRef) {
	d.Alarms = awssns.NewTopic(d.scope, new("Alarms"), &awssns.TopicProps{EnforceSSL: new(true)})
	// EnforceSSL replaces the default policy, which was what let CloudWatch publish.
	d.Alarms.AddToResourcePolicy(awsiam.NewPolicyStatement(&awsiam.PolicyStatementProps{
		Principals: &[]awsiam.IPrincipal{awsiam.NewServicePrincipal(new("cloudwatch.amazonaws.com"), nil)},
		Actions:    jsii.Strings("sns:Publish"),
		Resources:  &[]*string{d.Alarms.TopicArn()},
		Conditions: d.fromThisAccount(),
	}))
	notify := awscloudwatchactions.NewSnsAction(d.Alarms)

	maxWait := cmp.Or(d.props.OldestWaitAlarm, 15*time.Minute)
	for _, a := range []struct {
		section, meaning string
		metric           cloudwatch.IMetric
		// The alarm rings when so many minutes reach the threshold.
		threshold, minutes float64
		// whenAbsent turns it round: it rings below the threshold, or with no data.
		whenAbsent bool
		// startedBy is the function whose failures these are. AWS dates one by its
		// invocation's start, so the alarm looks back further by that function's timeout.
		startedBy string
	}{
		{"Oldest wait too long", "A job has waited " + maxWait.String() + " or more", d.metric("OldestWaitSeconds", "Maximum"), maxWait.Seconds(), 3, false, ""},
		{"Dead letters", "Jobs have failed for good", d.metric("Failed", "Sum"), 1, 1, false, ""},
		{"No dispatcher", "No dispatcher has run for a minute", d.metric("DispatcherAgeSeconds", "Maximum"), 60, 2, false, ""},
		{"No reaper", "The reaper has not reported, so the queue's other alarms are blind", d.metric("ReaperRuns", "Sum"), 1, 5, true, ""},
		{"Circuit open", "A provider is failing and its jobs are held", d.metric("CircuitOpen", "Maximum"), 1, 3, false, ""},
		{"Redis memory", "Redis is 70% full", d.metric("RedisMemoryPercent", "Maximum"), 70, 2, false, ""},
		{"Redis unreachable", "Redis does not answer, so no job is accepted or started", d.redisFailures(), 1, 2, false, ""},
		{"Server errors", "The API has answered with a 5XX", d.API.MetricServerError(&cloudwatch.MetricOptions{Period: oneMinute()}), 1, 1, false, api},
		{"Worker errors", "A worker crashed or timed out", d.ofBothWorkers("Errors"), 1, 1, false, worker},
		{"Worker throttles", "Lambda is refusing to start workers", d.ofBothWorkers("Throttles"), 1, 2, false, ""},
	} {
		props := &cloudwatch.AlarmProps{
			AlarmDescription:   new(fmt.Sprintf("%s. See %q in Sluice's docs/guides/runbook.md.", a.meaning, a.section)),
			Metric:             a.metric,
			Threshold:          &a.threshold,
			DatapointsToAlarm:  &a.minutes,
			EvaluationPeriods:  new(lookBack + functions[a.startedBy].secs/60),
			ComparisonOperator: cloudwatch.ComparisonOperator_GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
			TreatMissingData:   cloudwatch.TreatMissingData_NOT_BREACHING,
		}
		if a.whenAbsent {
			props.ComparisonOperator = cloudwatch.ComparisonOperator_LESS_THAN_THRESHOLD
			props.TreatMissingData = cloudwatch.TreatMissingData_BREACHING
		}
		// The id ends up in the alarm's name, and so in its messages.
		id := ""
		for word := range strings.FieldsSeq(a.section) {
			id += strings.ToUpper(word[:1]) + word[1:]
		}
		alarm := cloudwatch.NewAlarm(d.scope, &id, props)
		alarm.AddAlarmAction(notify)
		alarm.AddOkAction(notify)
		alarms = append(alarms, alarm)
	}
	return alarms
}

func (d *deployment) addDashboard(alarms []interfacesawscloudwatch.IAlarmRef) {
	graph := func(title string, metrics ...cloudwatch.IMetric) cloudwatch.IWidget {
		return cloudwatch.NewGraphWidget(&cloudwatch.GraphWidgetProps{
			Title: &title, Left: &metrics, Width: new(8.0), LeftYAxis: &cloudwatch.YAxisProps{Min: new(0.0), ShowUnits: new(false)},
		})
	}
	sum := func(name string) cloudwatch.IMetric { return d.metric(name, "Sum") }
	gateway := &cloudwatch.MetricOptions{Period: oneMinute()}
	cloudwatch.NewDashboard(d.scope, new("Dashboard"), &cloudwatch.DashboardProps{Widgets: &[]*[]cloudwatch.IWidget{
		{cloudwatch.NewAlarmStatusWidget(&cloudwatch.AlarmStatusWidgetProps{Title: new("Alarms"), Alarms: &alarms, Width: new(24.0)})},
		{
			graph("Backlog", d.byQueue("Backlog", "Maximum")),
			graph("Oldest wait, seconds", d.byQueue("OldestWaitSeconds", "Maximum")),
			graph("Running", d.byQueue("Running", "Maximum")),
		}, {
			graph("Outcomes a minute", sum("Done"), sum("Failed"), sum("Cancelled"), sum("Retried"), sum("Reclaimed")),
			graph("Mean wait, seconds", d.byQueue("WaitSeconds", "Average")),
			graph("Mean run, seconds", d.byQueue("RunSeconds", "Average")),
		}, {
			graph("Tokens a minute", d.byQueue("Tokens", "Sum")),
			graph("Open circuits", d.byQueue("CircuitOpen", "Maximum")),
			graph("Redis memory, percent", d.metric("RedisMemoryPercent", "Maximum")),
		}, {
			graph("Lambda concurrency", d.byFunction("ConcurrentExecutions", "Maximum")...),
			graph("Lambda errors", d.byFunction("Errors", "Sum")...),
			graph("Lambda throttles", d.byFunction("Throttles", "Sum")...),
		}, {
			graph("Requests a minute", d.API.MetricCount(gateway), d.API.MetricClientError(gateway), d.API.MetricServerError(gateway)),
			graph("Seconds since a dispatcher ran", d.metric("DispatcherAgeSeconds", "Maximum")),
			graph("Reaper runs a minute", sum("ReaperRuns")),
		},
	}})
}
