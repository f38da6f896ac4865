package yamlfile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

func (s *Section) trailTo(key string) string { return s.trail + strconv.Quote(key) }

// meaningOf is the same for all spellings of a value, and differs between values.
func meaningOf[T any](value T) string {
	if named, hasName := any(value).(fmt.Stringer); hasName && !reflect.ValueOf(value).IsZero() {
		return named.String()
	}
	text, _ := json.Marshal(value) // a config holds no function or channel
	return string(text)
}

func (s *Section) noteMeaning(key, meaning string) {
	if s.file.meanings == nil {
		s.file.meanings = map[string]string{}
	}
	s.file.meanings[s.trailTo(key)] = meaning
}

// Digest follows the values that have been read from the section, but for those of the keys that are named.
// It changes with a variable that a value uses, and not with spelling, comments or the order of keys.
func (s *Section) Digest(without ...string) string {
	var lines []string
	for trail, meaning := range s.file.meanings {
		own, isOwn := strings.CutPrefix(trail, s.trail)
		isLeftOut := slices.ContainsFunc(without, func(key string) bool { return own == strconv.Quote(key) })
		if isOwn && !isLeftOut {
			lines = append(lines, own+strconv.Quote(meaning))
		}
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "\n")))
	return hex.EncodeToString(sum[:12])
}
