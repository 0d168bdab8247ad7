package store

import (
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Info is the reply to INFO, by field. Managed services allow that command where they refuse CONFIG.
type Info map[string]string

// ReadInfo parses a reply. That of a server which refuses the command is empty, and no error.
func ReadInfo(reply *redis.StringCmd) (Info, error) {
	if err := reply.Err(); err != nil && lasting(err) == nil {
		return nil, err
	}
	info := Info{}
	for line := range strings.Lines(reply.Val()) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			info[name] = value
		}
	}
	return info, nil
}

// Number returns a field, or 0 if the server does not give it.
func (i Info) Number(name string) int64 {
	n, _ := strconv.ParseInt(i[name], 10, 64)
	return n
}
