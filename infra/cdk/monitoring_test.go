package cdk

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/sluiceq/sluice/infra/test/kit"
)

func TestAlarmsNotifyAndNameTheirRunbookSections(t *testing.T) {
	tp := stacks(t)[configured]
	topic := "<" + tp.one(t, "SNS::Topic", nil).id + ">"
	if policy := tp.one(t, "SNS::TopicPolicy", nil).text("PolicyDocument"); !strings.Contains(policy, "Effect=Allow Principal={Service=cloudwatch.amazonaws.com}") {
		t.Errorf("CloudWatch cannot publish: %s", policy)
	}
	metrics := map[string]string{
		"Oldest wait too long": "OldestWaitSeconds", "Dead letters": "Failed", "No dispatcher": "DispatcherAgeSeconds", "No reaper": "ReaperRuns",
		"Circuit open": "CircuitOpen", "Redis memory": "RedisMemoryPercent", "Worker errors": "Errors", "Worker throttles": "Throttles",
		"Redis unreachable": "RedisFailures", "Server errors": "5XXError",
	}
	runbook := kit.Read("docs/guides/runbook.md")
	for _, alarm := range tp.all("CloudWatch::Alarm") {
		alarm.expect(t, map[string]string{"AlarmActions": topic, "OKActions": topic})
		section := strings.Split(alarm.text("AlarmDescription"), `"`)[1]
		if !strings.Contains(runbook, "# "+section+"\n") {
			t.Errorf("docs/guides/runbook.md has no section %q", section)
		}
		switch section {
		case "Server errors":
			alarm.expect(t, map[string]string{"Namespace": "AWS/ApiGateway", "MetricName": "5XXError", "Statistic": "Sum", "Dimensions": "{Name=ApiName Value=mine}"})
		case "Redis unreachable":
			alarm.expect(t, map[string]string{"Namespace": "Sluice/mine", "MetricName": "RedisFailures"})
			tp.one(t, "Logs::MetricFilter", map[string]string{
				"LogGroupName": tp.function(t, reaper).text("LoggingConfig.LogGroup"), "FilterPattern": `"Redis is unavailable"`,
				"MetricTransformations": "{MetricName=RedisFailures MetricNamespace=Sluice/mine MetricValue=1}",
			})
		case "Worker errors", "Worker throttles":
			got := alarm.text("Metrics")
			if strings.Count(got, "MetricName="+metrics[section]) != 2 || !strings.Contains(got, tp.function(t, cpuWorker).id) || !strings.Contains(got, tp.function(t, worker).id) {
				t.Errorf("%s watches %s", section, got)
			}
		default:
			alarm.expect(t, map[string]string{"Namespace": "Sluice", "MetricName": metrics[section], "Dimensions": "{Name=Deployment Value=mine}"})
		}
		delete(metrics, section)
	}
	if len(metrics) > 0 {
		t.Errorf("no alarm for %v", sortedKeys(metrics))
	}
	tp.one(t, "CloudWatch::Alarm", map[string]string{"MetricName": "OldestWaitSeconds", "Threshold": "3600"})
	tp.one(t, "CloudWatch::Alarm", map[string]string{"MetricName": "ReaperRuns", "TreatMissingData": "breaching", "ComparisonOperator": "LessThanThreshold"})
	if body := tp.one(t, "CloudWatch::Dashboard", nil).text("DashboardBody"); !json.Valid([]byte(body)) || !strings.Contains(body, `MetricName=\"Backlog\" Deployment=\"mine\"`) {
		t.Errorf("the dashboard is %s", body)
	}
}

func TestAlarmsSeeAFailureAtTheEndOfTheLongestInvocation(t *testing.T) {
	tp, found := stacks(t)[plain], 0
	for _, alarm := range tp.all("CloudWatch::Alarm") {
		if !regexp.MustCompile(`MetricName=(Errors|5XXError)`).MatchString(render(alarm.Properties)) {
			continue
		}
		found++
		for _, name := range []string{api, worker, cpuWorker} {
			// The metric itself takes a few minutes to arrive.
			if window := alarm.at("EvaluationPeriods").(float64) * 60; window < tp.function(t, name).at("Timeout").(float64)+180 {
				t.Errorf("%s looks back %v s, which misses a timeout of %s", alarm.id, window, name)
			}
		}
	}
	if found != 2 {
		t.Errorf("found %d alarms on errors", found)
	}
}
