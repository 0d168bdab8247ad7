package names

import "fmt"

// Priority is high, low, or normal. Once it is parsed, normal is empty.
type Priority string

// The priorities.
const (
	High   Priority = "high"
	Normal Priority = "normal"
	Low    Priority = "low"
)

// Parse checks a priority as it was given.
func (p Priority) Parse() (Priority, error) {
	switch p {
	case High, Low:
		return p, nil
	case Normal, "":
		return "", nil
	}
	return "", fmt.Errorf("there is no priority %.40q; use high, normal or low", p)
}
