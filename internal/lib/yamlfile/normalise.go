package yamlfile

import (
	"bytes"
	"regexp"
	"slices"
	"unicode/utf8"

	"hpcanary/internal/lib/plaintext"

	"go.yaml.in/yaml/v3"
)

var (
	lineEnd = regexp.MustCompile(`\r\n?`)
	// quotedOrSpace finds a no-break space, or else steps over a quoted value that may hold one on purpose.
	quotedOrSpace = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[\x{a0}\x{202f}]`)
)

// normalise undoes what an editor or a web page does to a file: its encoding, its line ends,
// and no-break spaces outside quotes. Each line keeps its number.
func normalise(data []byte) []byte {
	data = plaintext.Decode(data)
	data = lineEnd.ReplaceAll(data, []byte("\n"))
	if !bytes.ContainsAny(data, "\u00a0\u202f") {
		return data
	}
	return quotedOrSpace.ReplaceAllFunc(data, func(found []byte) []byte {
		if found[0] == '"' || found[0] == '\'' {
			return found
		}
		return []byte(" ")
	})
}

var (
	endsInDigit     = regexp.MustCompile(`\d$`)
	startsWithDigit = regexp.MustCompile(`^\d`)
)

// joinDecimalCommas returns a mapping's keys and values in turn. YAML reads {at_least: 99,5 %} as
// the value "99" and then a key "5 %" without a value, and this puts the two together again.
func joinDecimalCommas(mapping *yaml.Node) (content []*yaml.Node) {
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, value := pair[0], pair[1]
		last := len(content) - 1
		hasNoValue := isNull(value) && value.Value == ""
		if last > 0 && hasNoValue && continuesNumber(content[last], key) {
			joined := *content[last]
			joined.Value += "," + key.Value
			joined.Tag = "!!str"
			content[last] = &joined
		} else {
			content = append(content, key, value)
		}
	}
	return content
}

// continuesNumber reports whether only a comma lies between a digit that ends the value and a digit that starts the next key.
func continuesNumber(value, key *yaml.Node) bool {
	areUnquoted := value.Kind == yaml.ScalarNode && value.Style == 0 && key.Style == 0
	commaColumn := value.Column + utf8.RuneCountInString(value.Value)
	areAdjacent := key.Line == value.Line && key.Column == commaColumn+1
	return areUnquoted && areAdjacent && endsInDigit.MatchString(value.Value) && startsWithDigit.MatchString(key.Value)
}
