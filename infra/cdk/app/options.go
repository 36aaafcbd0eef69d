package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/sluiceq/sluice/infra/cdk"
	"github.com/sluiceq/sluice/shared/job"
)

// options is the context value "sluice". They are kept in a file because
// every later deploy must give them again.
type options struct {
	Stack               string                     `json:"stack"`
	Profile             cdk.Profile                `json:"profile"`
	NodeType            string                     `json:"node_type"`
	Snapshot            string                     `json:"snapshot"`
	MoveFrom            *cdk.Former                `json:"move_from"`
	AbandonData         string                     `json:"abandon_data"`
	Bucket              string                     `json:"bucket"`
	Zones               []string                   `json:"zones"`
	Config              string                     `json:"config"`
	Settings            map[string]json.RawMessage `json:"settings"`
	Fonts               string                     `json:"fonts"`
	FFmpeg              string                     `json:"ffmpeg"`
	RequestsPerSecond   int                        `json:"requests_per_second"`
	ReservedConcurrency map[string]int             `json:"reserved_concurrency"`
	WorkerTimeout       job.Duration               `json:"worker_timeout"`
	AlarmEmail          string                     `json:"alarm_email"`
	OldestWaitAlarm     job.Duration               `json:"oldest_wait_alarm"`
}

// readOptions takes cdk.json's object, or the text of one from --context.
func readOptions(context any) (o options, err error) {
	text, err := json.Marshal(context)
	if err != nil {
		return o, err
	}
	if flag, ok := context.(string); ok {
		text = []byte(flag)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&o); err != nil {
		return o, fmt.Errorf("cdk.json: sluice: %w", err)
	}
	return o, nil
}

// props leaves out the two that need a stack: the bucket and ffmpeg.
func (o options) props() cdk.Props {
	return cdk.Props{
		Profile:             o.Profile,
		NodeType:            o.NodeType,
		Snapshot:            o.Snapshot,
		MoveFrom:            o.MoveFrom,
		AbandonData:         o.AbandonData,
		Zones:               o.Zones,
		ConfigFile:          fromRoot(cmp.Or(o.Config, os.Getenv("SLUICE_CONFIG"))),
		Settings:            o.settings(),
		FontsDir:            fromRoot(o.Fonts),
		RequestsPerSecond:   o.RequestsPerSecond,
		ReservedConcurrency: o.ReservedConcurrency,
		WorkerTimeout:       time.Duration(o.WorkerTimeout),
		OldestWaitAlarm:     o.oldestWait(),
	}
}

// settings takes a number with or without quotes.
func (o options) settings() map[string]string {
	settings := map[string]string{}
	for name, raw := range o.Settings {
		var value string
		if json.Unmarshal(raw, &value) != nil {
			value = string(raw)
		}
		settings[name] = value
	}
	return settings
}

func (o options) oldestWait() time.Duration { return time.Duration(o.OldestWaitAlarm) }

// fromRoot reads a path as make run would. The CDK runs this app beside cdk.json.
func fromRoot(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join("..", "..", path)
}
