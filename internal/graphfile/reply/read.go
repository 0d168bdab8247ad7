package reply

import (
	"bytes"
	"io"
)

// Room is told how many bytes a body is about to take, and may wait until there is memory for them. It may be nil.
type Room func(bytes int) error

// firstPart is how much of a body is read without asking for room.
const firstPart = 32 << 10

// ReadAll reads up to one byte past a limit. expected is the declared length, or -1.
func ReadAll(body io.Reader, expected int64, limit int, room Room) ([]byte, error) {
	read, err := io.ReadAll(io.LimitReader(body, int64(min(firstPart, limit+1))))
	for size := firstPart; err == nil && len(read) == size && size <= limit; {
		if size = min(2*size, limit+1); expected > int64(len(read)) {
			size = int(min(expected+1, int64(limit)+1))
		}
		if room != nil {
			if err := room(size); err != nil {
				return nil, err
			}
		}
		larger := bytes.NewBuffer(append(make([]byte, 0, size+bytes.MinRead), read...))
		_, err = larger.ReadFrom(io.LimitReader(body, int64(size-len(read))))
		read = larger.Bytes()
	}
	return read, err
}
