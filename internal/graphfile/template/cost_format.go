package template

import "strings"

// Text grows as it is escaped: to six times its size, in JSON and HTML.

// growth is how many bytes a format adds for each byte.
type growth [256]uint8

func growthOf(extra map[string]uint8, other func(c byte) uint8) *growth {
	var g growth
	for c := range g {
		if other != nil {
			g[c] = other(byte(c))
		}
	}
	for chars, n := range extra {
		for _, c := range []byte(chars) {
			g[c] = n
		}
	}
	return &g
}

const mostGrowth = 6

var (
	jsonGrowth = growthOf(map[string]uint8{"\"\\\b\f\n\r\t": 1, "\x7f": 5}, func(c byte) uint8 {
		if c < ' ' {
			return 5
		}
		return 0
	})
	// textGrowth has the formats that take a string, and anything else as JSON.
	textGrowth = map[string]*growth{
		"html": growthOf(map[string]uint8{"<>": 3, "&": 4, `'"`: 5}, nil),
		"uri":  growthOf(map[string]uint8{"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.~": 0}, func(byte) uint8 { return 2 }),
	}
	// rowGrowth has the formats that take a list.
	rowGrowth = map[string]*growth{
		"csv": growthOf(map[string]uint8{"\"\x00": 1}, nil),
		"tsv": growthOf(map[string]uint8{"\t\r\n\\\x00": 1}, nil),
		"sh":  growthOf(map[string]uint8{"'": 3, "\x00": 1}, nil),
	}
)

// size takes a nil growth for none.
func (g *growth) size(text string) int {
	n := len(text)
	for i := 0; g != nil && i < len(text); i++ {
		n += int(g[text[i]])
	}
	return n
}

// checkFormatted refuses a value that is too large once it is written in a format, such as "@html" or "html".
func checkFormatted(value any, format string) error {
	format = strings.TrimPrefix(format, "@")
	text, isText := value.(string)
	plain, err := written(value, nil)
	switch {
	case err != nil, plain*mostGrowth*mostGrowth <= MaxBytes: // as JSON, and then in the format
		return err
	case rowGrowth[format] != nil:
		_, err = written(value, rowGrowth[format])
		return err
	case format == "json" || !isText:
		if plain*mostGrowth > MaxBytes {
			plain, err = written(value, jsonGrowth)
		}
	}
	if g := textGrowth[format]; g != nil && err == nil {
		if !isText {
			text = Text(value)
		}
		plain = g.size(text)
	} else if format == "base64" {
		plain += plain / 3
	}
	if plain > MaxBytes {
		return ErrTooLarge
	}
	return err
}

func formatCost(input any, args []any) float64 {
	if checkFormatted(input, asString(args[0])) != nil {
		return MaxBytes + 1
	}
	return 0
}
