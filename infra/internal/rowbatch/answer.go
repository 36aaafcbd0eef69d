package rowbatch

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/sluiceq/sluice/infra/internal/sheet"
	"github.com/sluiceq/sluice/shared/client"
	"github.com/sluiceq/sluice/shared/job"
)

// The codes in the error column that are this command's own.
const (
	skipped    = "skipped"
	cutOff     = "cut_off"
	refused    = "refused"
	noAnswer   = "no_answer"
	tooLong    = "too_long"
	unfinished = "unfinished"
)

// The codes of jobs that no retry of their batch runs again.
const (
	invalidLine    = "invalid_line"
	outcomeUnknown = "outcome_unknown"
)

var (
	// Providers have many words for why an answer ended early.
	forLength = regexp.MustCompile(`(?i)length|max_.*tokens|context_window|token_limit`)
	forFilter = regexp.MustCompile(`(?i)filter|safety|refus|recitation|prohibited|block|sensitive|guardrail|spii`)
	// lineNumber is the batch's, which is not the row's.
	lineNumber = regexp.MustCompile(`^line \d+: `)
)

// answerOf gives the part of a result that a person wants in a cell. An answer that is not whole comes with an error.
func answerOf(kind string, line client.LineResult) (sheet.Cell, *job.Error) {
	switch {
	case !line.State.Final():
		return sheet.Cell{}, &job.Error{Code: unfinished, Message: "it is " + string(line.State) + " again, after a retry"}
	case line.Error != nil:
		return sheet.Cell{}, &job.Error{Code: line.Error.Code, Message: lineNumber.ReplaceAllString(line.Error.Message, "")}
	}
	var result struct {
		URL          string
		Output, Body json.RawMessage
		Base64       json.RawMessage `json:"body_base64"`
		MessageID    json.RawMessage `json:"message_id"`
		Bytes        *int64
	}
	_ = json.Unmarshal(line.Result, &result) // A result may have any shape.
	part := line.Result
	switch {
	case kind == "llm.chat":
		return chatAnswer(result.Output)
	case kind == "llm.respond":
		return responseAnswer(result.Output)
	case result.URL != "" && result.Bytes != nil:
		return sheet.Cell{Text: result.URL}, nil
	case kind == "llm.embed":
		var reply struct {
			Data []struct{ Embedding json.RawMessage }
		}
		if part = result.Output; json.Unmarshal(part, &reply) == nil && len(reply.Data) == 1 {
			part = reply.Data[0].Embedding
		}
	case kind == "llm.rerank", kind == "lambda.invoke":
		part = result.Output
	case kind == "http.request" && result.Base64 == nil:
		part = result.Body
	case kind == "email.send":
		part = result.MessageID
	}
	return sheet.CellOf(part), nil
}

// textOf reads content that is a string, or a list of parts.
func textOf(content json.RawMessage) (text, refusal string) {
	var parts []struct{ Type, Text, Refusal string }
	if json.Unmarshal(content, &text) != nil {
		_ = json.Unmarshal(content, &parts) // A part of another shape has no text.
	}
	for _, part := range parts {
		if refusal += part.Refusal; part.Type == "text" || part.Type == "output_text" {
			text += part.Text
		}
	}
	return text, refusal
}

func chatAnswer(output json.RawMessage) (sheet.Cell, *job.Error) {
	var reply struct {
		Choices [1]struct {
			FinishReason string `json:"finish_reason"`
			Message      struct {
				Content   json.RawMessage
				Refusal   string
				ToolCalls []json.RawMessage `json:"tool_calls"`
			}
		}
	}
	_ = json.Unmarshal(output, &reply) // What it lacks shows as no answer.
	choice := reply.Choices[0]
	text, refusal := textOf(choice.Message.Content)
	return judged(text, choice.Message.ToolCalls, cmp.Or(choice.Message.Refusal, refusal), choice.FinishReason)
}

func responseAnswer(output json.RawMessage) (sheet.Cell, *job.Error) {
	var reply struct {
		Output     []json.RawMessage
		Incomplete struct{ Reason string } `json:"incomplete_details"`
	}
	_ = json.Unmarshal(output, &reply) // What it lacks shows as no answer.
	var text, refusal string
	var calls []json.RawMessage
	for _, raw := range reply.Output {
		var item struct {
			Type    string
			Content json.RawMessage
		}
		if _ = json.Unmarshal(raw, &item); item.Type == "function_call" {
			calls = append(calls, raw)
		} else if item.Type == "message" {
			said, declined := textOf(item.Content)
			text, refusal = text+said, refusal+declined
		}
	}
	return judged(text, calls, refusal, reply.Incomplete.Reason)
}

func judged(text string, toolCalls []json.RawMessage, refusal, endedFor string) (sheet.Cell, *job.Error) {
	answer := sheet.Cell{Text: text}
	if strings.TrimSpace(text) == "" && len(toolCalls) > 0 {
		calls, _ := json.Marshal(toolCalls) // Each is JSON.
		answer = sheet.CellOf(calls)
	}
	switch {
	case refusal != "":
		return answer, &job.Error{Code: refused, Message: refusal}
	case forFilter.MatchString(endedFor):
		return answer, &job.Error{Code: refused, Message: "the provider stopped the answer for " + endedFor}
	case forLength.MatchString(endedFor):
		return answer, &job.Error{Code: cutOff, Message: "the answer reached its limit of tokens"}
	case sheet.IsBlank(answer.Text):
		return answer, &job.Error{Code: noAnswer, Message: "the model's reply has no text"}
	}
	return answer, nil
}
