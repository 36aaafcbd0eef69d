package protocol

import "github.com/sluiceq/sluice/shared/internal/llm/loose"

// ErrorIn finds the error in a reply or a chunk, or gives nil.
func ErrorIn(reply loose.Object) any {
	for _, value := range []any{reply["error"], loose.At(reply, "x_groq", "error")} {
		if !loose.Blank(value) && value != false {
			return value
		}
	}
	for _, choice := range loose.AsArray(reply["choices"]) {
		if value := loose.AsObject(loose.At(choice, "error")); len(value) > 0 {
			return value
		}
	}
	// MiniMax answers 200 to everything.
	if status := loose.AsObject(reply["base_resp"]); loose.AsCount(status["status_code"]) != 0 {
		return loose.Object{"code": status["status_code"], "message": status["status_msg"]}
	}
	if reply["object"] == "error" {
		return reply
	}
	return nil
}
