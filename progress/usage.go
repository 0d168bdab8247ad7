package progress

// Usage is what a job's calls to one model were billed for.
type Usage struct {
	// Calls includes the calls whose replies could not be used.
	Calls int `json:"calls"`
	// Unreported counts the calls that ended before the provider gave their tokens. They may have been billed.
	Unreported int `json:"unreported,omitempty"`
	Tokens
}

// Tokens are a model's, as its provider counts them. Output includes reasoning.
type Tokens struct {
	Input  int `json:"input"`
	Output int `json:"output"`
	Total  int `json:"total"`
	// These two are the parts of Input that were read from the provider's cache and written to it, each at a price of its own.
	Cached       int `json:"cached"`
	CacheWritten int `json:"cache_written"`
}

// Plus returns the sum of both.
func (t Tokens) Plus(more Tokens) Tokens {
	return Tokens{t.Input + more.Input, t.Output + more.Output, t.Total + more.Total, t.Cached + more.Cached, t.CacheWritten + more.CacheWritten}
}
