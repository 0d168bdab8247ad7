// Package httpurl reads the URLs that Cairn calls, or has a provider fetch.
package httpurl

import (
	"errors"
	"net/url"
	"strings"
)

// Parse accepts an absolute http or https URL. Its error does not quote the text.
func Parse(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil && strings.Contains(text, "://"):
		return nil, errors.New("the URL is malformed")
	case err != nil || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the URL must begin with http:// or https://")
	case u.Hostname() == "":
		return nil, errors.New("the URL has no host")
	}
	return u, nil
}
