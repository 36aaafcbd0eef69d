package web

// Route is one operation: who may call it, what it takes and gives, and its handler.
type Route struct {
	// Pattern is an http.ServeMux pattern with a method.
	Pattern string
	Summary string
	// Doc adds what a caller cannot tell from the summary and the types.
	Doc   string
	Allow Roles
	// Query holds every parameter that it takes. Any other is refused, unless AnyQuery is set.
	Query    []Parameter
	AnyQuery bool
	// Headers are the request headers that it reads, for /openapi.json.
	Headers []Parameter
	// Body and Reply are zero values of the JSON types, or nil.
	Body, Reply any
	// BodyMedia and ReplyMedia name a media type other than JSON.
	BodyMedia, ReplyMedia string
	// Status is that of success. Zero means 200.
	Status int
	// Also says when it succeeds with another status. That has the same body, unless it is 204.
	Also map[int]string
	// Hidden leaves it out of /openapi.json. It is for a page's assets, never for data.
	Hidden bool
	// Handle writes the reply, or returns an error for ProblemOf.
	Handle func(*Call) error
	// WriteProblem, if set, writes every failure in place of problem+json, a refused key included.
	WriteProblem func(*Call, *Problem)
	// Failure is a zero value of the JSON type that WriteProblem sends.
	Failure any
}

// Parameter is a name in the query, or a header.
type Parameter struct{ Name, Doc string }
