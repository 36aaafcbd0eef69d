package dialect

// What a reply can mean. Each but putOff is also the code of the job's error.
const (
	rateLimited     = "rate_limited"
	putOff          = "put_off"
	overloaded      = "overloaded"
	noCredit        = "no_credit"
	requestTooLarge = "request_too_large"
	modelNotFound   = "model_not_found"
	notSupported    = "not_supported"
	forbidden       = "provider_forbidden"
	badRequest      = "bad_request"
	contextTooLong  = "context_too_long"
	contentFiltered = "content_filtered"
	badKey          = "provider_auth"
	badURL          = "provider_url"
	providerError   = "provider_error"
	conflict        = "provider_conflict"
	badReply        = "bad_reply"
	replyCut        = "reply_cut"
)

// place is where in a reply a wording is looked for.
type place int

const (
	// code is the whole of the error's code, type or the like, and inCode a part of one.
	code place = iota
	inCode
	// opening is the start of the message. Messages quote requests, but not there, so a request cannot plant it.
	opening
	inMessage
	inFinishReason
)

type wording struct {
	means string
	// statuses is empty for any.
	statuses []int
	at       place
	// text is in lower case.
	text string
	// who is known to say it.
	who string
}

var (
	only400 = []int{400}
	only403 = []int{403}
	only429 = []int{429}
	only500 = []int{500}
	// aboutRequest are the statuses under which servers report what is wrong with a request.
	aboutRequest = []int{400, 403, 404, 422, 424, 500}
	// lacking are those under which they say that a model lacks something.
	lacking = []int{400, 404, 422, 500}
	// aboutAccount are those under which they report a spent budget.
	aboutAccount = []int{400, 403, 412, 429, 500}
)

// wordings is read from the top, and the first that matches decides. Where none does, the status does.
// A meaning that holds up other jobs must come of a code or an opening, or of a status that quotes no request.
var wordings = []wording{
	// The model's own text did not parse. These go on to quote it, so they come first.
	{badReply, only500, opening, "failed to parse input at pos", "llama.cpp"},
	{badReply, only500, opening, "error parsing tool call", "Ollama"},
	{badReply, only400, code, "tool_use_failed", "Groq"},
	{badReply, only400, code, "json_validate_failed", "Groq"},

	// The requests that were running together filled a context that each would have fitted.
	{overloaded, only500, opening, "context size has been exceeded", "llama.cpp"},

	// A limit per minute, in the words that OpenAI has for spent credit.
	{rateLimited, only429, inMessage, "error-code#token-limit", "DashScope"},
	{rateLimited, only500, code, "1002", "MiniMax"},

	{requestTooLarge, nil, opening, "request too large", "OpenAI, Groq"},
	{requestTooLarge, only500, inMessage, "is too large to process", "llama.cpp"},

	// A day's limit that frees up as the day goes, with the wait stated.
	{putOff, only429, inMessage, "(tpd)", "OpenAI, Groq"},
	{putOff, only429, inMessage, "(rpd)", "OpenAI, Groq"},

	// Not "quota" or "billing": replies about a limit per minute have those words too.
	{noCredit, nil, inCode, "insufficient_quota", "OpenAI"},
	{noCredit, nil, inCode, "credit_balance_exhausted", "OpenAI"},
	{noCredit, nil, inCode, "spend_limit", "OpenAI, Anthropic"},
	{noCredit, nil, inCode, "usage_limit_exceeded", "OpenAI"},
	{noCredit, nil, inCode, "billing_", "OpenAI, Anthropic"},
	{noCredit, nil, inCode, "budget_exceeded", "LiteLLM"},
	{noCredit, nil, inCode, "perday", "Gemini"},
	{noCredit, nil, code, "blocked_api_access", "Groq"},
	{noCredit, nil, code, "exceeded_current_quota_error", "Moonshot"},
	{noCredit, nil, code, "arrearage", "DashScope"},
	{noCredit, nil, code, "allocationquota.freetieronly", "DashScope"},
	{noCredit, only429, code, "1113", "Z.ai"},
	{noCredit, only429, code, "1304", "Z.ai"},
	{noCredit, only429, code, "1308", "Z.ai"},
	{noCredit, only429, code, "1309", "Z.ai"},
	{noCredit, only429, code, "1310", "Z.ai"},
	{noCredit, aboutAccount, inMessage, "credit balance is too low", "Anthropic"},
	{noCredit, aboutAccount, inMessage, "api usage limits", "Anthropic"},
	{noCredit, aboutAccount, inMessage, "prepayment credits are depleted", "Gemini"},
	{noCredit, aboutAccount, inMessage, "monthly spending limit", "xAI, Fireworks"},
	{noCredit, aboutAccount, inMessage, "insufficient balance", "DeepSeek, MiniMax, Z.ai"},
	{noCredit, aboutAccount, inMessage, "budget has been exceeded", "LiteLLM"},
	{noCredit, only429, inMessage, "crossed budget", "LiteLLM"},
	{noCredit, only403, inMessage, "have any credits", "xAI"},
	{noCredit, only403, inMessage, "run out of credits", "xAI"},
	{noCredit, only403, opening, "key limit exceeded", "OpenRouter"},
	{noCredit, only429, inMessage, "free-models-per-day", "OpenRouter"},
	{noCredit, only429, inMessage, "limit: 0,", "Gemini"},
	{noCredit, only429, inMessage, "tokens per day", "Cerebras, Bedrock"},
	{noCredit, only429, inMessage, "requests per day", "Cerebras"},
	{noCredit, only429, inMessage, "tpd rate limit", "Moonshot"},
	{noCredit, only429, inMessage, "calls / month", "Cohere"},
	{noCredit, only429, opening, "usage limit exceeded", "MiniMax"},

	{contextTooLong, aboutRequest, inCode, "context_length", "OpenAI, Azure, Groq"},
	{contextTooLong, aboutRequest, inCode, "context_size", "llama.cpp"},
	{contextTooLong, aboutRequest, inCode, "context_window", "LiteLLM"},
	{contextTooLong, only400, code, "1261", "Z.ai"},
	{contextTooLong, aboutRequest, inMessage, "context length", "vLLM, SGLang, Mistral, DeepSeek, OpenRouter, Ollama, LM Studio"},
	{contextTooLong, aboutRequest, inMessage, "context window", "OpenAI, MiniMax"},
	{contextTooLong, aboutRequest, inMessage, "context size", "llama.cpp"},
	{contextTooLong, aboutRequest, inMessage, "maximum model length", "vLLM"},
	{contextTooLong, aboutRequest, inMessage, "maximum prompt length", "xAI"},
	{contextTooLong, aboutRequest, inMessage, "prompt is too long", "Anthropic"},
	{contextTooLong, aboutRequest, inMessage, "input is too long", "Bedrock"},
	{contextTooLong, aboutRequest, inMessage, "exceeds the maximum number of tokens", "Gemini"},
	{contextTooLong, aboutRequest, inMessage, "reduce the length of the messages", "Groq"},
	{contextTooLong, aboutRequest, inMessage, "exceeded model token limit", "Moonshot"},
	{contextTooLong, aboutRequest, inMessage, "range of input length", "DashScope"},
	{contextTooLong, aboutRequest, inMessage, "`inputs` tokens + `max_new_tokens`", "TGI, Together"},
	{contextTooLong, aboutRequest, opening, "trying to keep the first", "LM Studio"},

	{contentFiltered, aboutRequest, inCode, "content_filter", "Azure"},
	{contentFiltered, aboutRequest, inCode, "content_policy", "OpenAI"},
	{contentFiltered, aboutRequest, inCode, "moderation", "OpenAI"},
	{contentFiltered, aboutRequest, code, "responsibleaipolicyviolation", "Azure"},
	{contentFiltered, aboutRequest, code, "data_inspection_failed", "DashScope"},
	{contentFiltered, only400, code, "1301", "Z.ai"},
	{contentFiltered, []int{400, 403}, inMessage, "moderation", "OpenRouter"},
	{contentFiltered, []int{400, 403}, inMessage, "flagged", "OpenAI, OpenRouter"},
	{contentFiltered, []int{400, 403}, inMessage, "content management policy", "Azure"},
	{contentFiltered, []int{400, 403}, inMessage, "content policy", "OpenAI"},
	{contentFiltered, []int{400, 403}, inMessage, "usage policy", "OpenAI"},
	{contentFiltered, only400, inMessage, "contentpolicyviolation", "LiteLLM"},
	{contentFiltered, only400, inMessage, "content exists risk", "DeepSeek"},

	{modelNotFound, nil, inCode, "model_not_found", "OpenAI, Groq"},
	{modelNotFound, nil, inCode, "model_access", "LiteLLM"},
	{modelNotFound, nil, code, "unknown_model", "Azure"},
	{modelNotFound, nil, code, "invalid_model", "Mistral"},
	{modelNotFound, nil, code, "deploymentnotfound", "Azure"},
	{modelNotFound, nil, code, "model_decommissioned", "Groq"},
	{modelNotFound, nil, code, "model_not_available", "Together"},
	{modelNotFound, nil, code, "model_not_supported", "Hugging Face"},
	{modelNotFound, aboutRequest, inMessage, "invalid model", "Mistral, LiteLLM"},
	{modelNotFound, aboutRequest, inMessage, "unknown model", "Azure"},
	{modelNotFound, aboutRequest, inMessage, "not a valid model", "OpenRouter"},
	{modelNotFound, aboutRequest, inMessage, "model not found", "xAI"},
	{modelNotFound, aboutRequest, opening, "model not exist", "DeepSeek"},

	{badKey, nil, inCode, "invalid_api_key", "OpenAI, Groq"},
	{badKey, nil, inCode, "api_key_invalid", "Gemini"},
	{badKey, nil, opening, "api key not valid", "Gemini"},
	{badKey, nil, opening, "api key expired", "Gemini"},
	{badKey, nil, opening, "please pass a valid api key", "Gemini"},
	{badKey, nil, opening, "incorrect api key", "OpenAI, xAI"},
	{badKey, only500, code, "1004", "MiniMax"},

	{notSupported, []int{404}, opening, "no endpoints", "OpenRouter"},
	{notSupported, []int{404}, opening, "no allowed providers", "OpenRouter"},
	{notSupported, only400, code, "operationnotsupported", "Azure"},
	{notSupported, only400, code, "unsupported_parameter", "OpenAI"},
	{notSupported, lacking, inMessage, "does not support", "Ollama, vLLM, OpenAI"},
	{notSupported, lacking, inMessage, "not supported", "OpenAI, llama.cpp, Groq"},
	{notSupported, lacking, inMessage, "only supported", "OpenAI"},
	{notSupported, lacking, inMessage, "is not enabled for", "Gemini, Mistral"},
	{notSupported, lacking, inMessage, "is unavailable now", "DeepSeek"},
	{notSupported, lacking, inMessage, "is not a multimodal model", "vLLM"},
	{notSupported, lacking, inMessage, "requires --", "vLLM, llama.cpp"},
	{notSupported, only500, inMessage, "missing data required for image input", "Ollama"},
	{notSupported, only500, inMessage, "unsupported", "llama.cpp"},

	// Bad requests that servers report as their own failure.
	{badRequest, only500, inCode, "invalid_request", "any, within a stream"},
	{badRequest, only500, inCode, "badrequest", "vLLM"},
	{badRequest, only500, inCode, "bad_request", "gateways"},
	{badRequest, only500, inCode, "validation", "TGI"},
	{contentFiltered, only500, code, "bio_policy", "OpenAI, in a failed response"},
	{contentFiltered, only500, inCode, "policy_violation", "OpenAI, in a failed response"},
	{badRequest, only500, code, "invalid_prompt", "OpenAI, in a failed response"},
	{badRequest, only500, inCode, "image", "OpenAI, in a failed response"},
	{badRequest, only500, code, "2013", "MiniMax"},
	{badRequest, only500, inMessage, "roles must alternate", "llama.cpp, vLLM"},
	{badRequest, only500, inMessage, "jinja exception", "llama.cpp"},
	{badRequest, only500, opening, "failed to parse messages", "llama.cpp"},
	{badRequest, only500, opening, "failed to parse tool", "llama.cpp"},
	{badRequest, only500, inMessage, "failed to process inputs", "Ollama"},
	{badRequest, only500, inMessage, "invalid json schema", "Ollama"},

	// A request can bring these about, so they come before the words that blame the server.
	{badReply, nil, inFinishReason, "malformed", "Gemini"},
	{badReply, nil, inFinishReason, "unexpected_tool_call", "Gemini"},
	{contentFiltered, nil, inFinishReason, "error_toxic", "Cohere"},
	{replyCut, nil, inFinishReason, "error", "Mistral, OpenRouter, Together, vLLM, Z.ai"},
	{replyCut, nil, inFinishReason, "abort", "vLLM, SGLang, DeepSeek"},
	{replyCut, nil, inFinishReason, "insufficient_system_resource", "DeepSeek"},
	{replyCut, nil, inFinishReason, "timeout", "Cohere"},
	{replyCut, nil, inFinishReason, "failed", "gateways"},
	{replyCut, nil, inFinishReason, "overloaded", "gateways"},
}
