package embed

import "github.com/sluiceq/sluice/shared/internal/llm/protocol"

// inputShape has the fields that Sluice reads.
type inputShape struct {
	protocol.Passed
	Model          string `json:"model"`
	Input          texts  `json:"input"`
	Dimensions     int    `json:"dimensions,omitempty" doc:"A worker sets aside 13 bytes for each, and takes it for 1,536 if it is not given"`
	EncodingFormat string `json:"encoding_format,omitempty" doc:"With base64, each embedding is a string"`
}

type outputShape struct {
	protocol.Passed
	Data []struct {
		protocol.Passed
		Index     int       `json:"index,omitempty"`
		Embedding embedding `json:"embedding"`
	} `json:"data"`
	Usage *protocol.Usage `json:"usage,omitempty"`
}

type (
	texts     struct{}
	embedding struct{}
)

func (texts) Forms() []any     { return []any{"", []string{}, []int{}, [][]int{}, []protocol.Passed{}} }
func (embedding) Forms() []any { return []any{[]float64{}, ""} }
