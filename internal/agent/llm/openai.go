package llm

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"
)

// What OpenAI's two APIs share. The SDK sends the request, and the reply is read here as it came: the SDK's
// types drop what other servers add to it, and its accumulator misreads their streams.

// openAIOptions are for a service, not for NewClient, which would add the environment's key, URL and headers.
func (c Config) openAIOptions() []option.RequestOption {
	options := []option.RequestOption{option.WithMaxRetries(0), option.WithEnvironmentProduction()}
	if c.URL != "" {
		options = append(options, option.WithBaseURL(c.base()))
	}
	if version := c.apiVersion(); version != "" {
		options = append(options, option.WithQuery("api-version", version))
	}
	if c.Key != "" {
		options = append(options, option.WithAPIKey(c.Key))
	}
	for name, value := range c.Headers {
		options = append(options, option.WithHeader(name, value))
	}
	return options
}

// openAIExchange makes a call through post. It gives read the whole reply, or each event of a stream until read returns false.
func (c Config) openAIExchange(r Request, post func(...option.RequestOption) error, read func(data gjson.Result, streamed bool) bool) error {
	var response *http.Response
	options := []option.RequestOption{option.WithHTTPClient(transport{r.Limit}), option.WithResponseBodyInto(&response)}
	for _, path := range c.paramsFor(r) {
		options = append(options, option.WithJSONSet(path, c.Params[path]))
	}
	if r.OnText != nil {
		options = append(options, option.WithJSONSet("stream", true))
	}
	if err := post(options...); err != nil {
		return err
	}
	defer response.Body.Close()
	if !isStream(response) {
		body, err := io.ReadAll(response.Body)
		if err == nil && !gjson.ValidBytes(body) {
			return errors.New("it is not valid JSON")
		} else if err == nil {
			read(gjson.ParseBytes(body), false)
		}
		return err
	}
	events := ssestream.NewDecoder(response)
	for events.Next() {
		switch data := strings.TrimSpace(string(events.Event().Data)); {
		case data == "":
		case data == "[DONE]":
			return nil
		case !gjson.Valid(data): // to pass it over would lose a part of the reply
			return errors.New("an event of its stream is not valid JSON")
		case !read(gjson.Parse(data), true):
			return nil
		}
	}
	return events.Err()
}
