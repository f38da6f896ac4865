package yamlfile

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Parser turns a value's text into its type. Its error names the cause and the fix.
type Parser[T any] func(text string) (T, error)

// Value returns the value under key, or fallback if it is absent or bad.
func Value[T any](s *Section, key string, parse Parser[T], fallback T) T {
	node := s.take(key)
	if node == nil {
		return fallback
	}
	value, ok := scalar(s, key, node, parse)
	if !ok {
		return fallback
	}
	canonical := canonicalForm(value)
	if canonical != canonicalForm(fallback) { // writing out a default does not change the digest
		s.recordValue(key, canonical)
	}
	return value
}

// List returns the valid values under key. A single value is a list of one.
func List[T any](s *Section, key string, parse Parser[T]) []T {
	node := s.take(key)
	if node == nil {
		return nil
	}
	var values []T
	var canonical []string
	for _, member := range items(node) {
		value, ok := scalar(s, key, member, parse)
		if ok {
			values = append(values, value)
			canonical = append(canonical, strconv.Quote(canonicalForm(value)))
		}
	}
	if len(values) > 0 {
		s.recordValue(key, strings.Join(canonical, ","))
	}
	return values
}

// NonEmptyList is List for a key that means nothing, or the wrong thing, when written as [].
func NonEmptyList[T any](s *Section, key string, parse Parser[T]) []T {
	node := s.take(key)
	if node != nil && len(items(node)) == 0 {
		s.Reject(key, "the list is empty; add a value")
	}
	return List(s, key, parse)
}

// scalar parses one value, and records what is wrong with it.
func scalar[T any](s *Section, key string, node *yaml.Node, parse Parser[T]) (value T, ok bool) {
	if s.file.isOverLimits() {
		return value, false
	}
	text, err := scalarText(node)
	if err == nil {
		value, err = parse(text)
	}
	if list := reflect.ValueOf(value); list.Kind() == reflect.Slice {
		s.countExpansion(key, node.Line, list.Len())
	}
	if err != nil {
		s.file.reject(node.Line, s.path(key), err.Error())
	}
	return value, err == nil
}

func scalarText(node *yaml.Node) (string, error) {
	text := strings.TrimSpace(node.Value)
	isUnquoted := node.Style == 0
	switch {
	case node.Kind != yaml.ScalarNode:
		return "", errors.New("expected a single value; quote it if it holds brackets or a colon")
	case text == "" || (isNull(node) && text != "~"): // YAML takes ~ for null, but here it is the home folder
		return "", errors.New("has no value; give it one or remove the key")
	case isUnquoted && strings.IndexAny(text, "“”„‘’") == 0:
		return "", errors.New(`it is in curly quotes, as a word processor writes them; use " or '`)
	}
	return text, nil
}

// countExpansion adds the hosts of one host list to the file's total, and rejects the line that passes the limit.
func (s *Section) countExpansion(key string, line, hosts int) {
	if s.file.expanded+hosts > maxValues {
		const format = "by this line the file's host lists name more than %d hosts; look for a range with a digit too many"
		s.file.reject(line, s.path(key), fmt.Sprintf(format, maxValues))
	}
	s.file.expanded += hosts
}

// Text accepts any text.
func Text(text string) (string, error) { return text, nil }

// Bool reads true, yes, on and their opposites.
func Bool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}

// Int reads a whole number from low to high.
func Int(low, high int) Parser[int] {
	return func(text string) (int, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < low || number > high {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, low, high)
		}
		return number, nil
	}
}

// OneOf reads one of the choices, in either letter case.
func OneOf[T ~string](choices ...T) Parser[T] {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return func(text string) (T, error) {
		i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, text) })
		if i < 0 {
			return "", fmt.Errorf("%q is not known here; %s", text, Suggest(text, names))
		}
		return choices[i], nil
	}
}

// Matching reads text that fits pattern; wanted describes it to the user.
func Matching(pattern *regexp.Regexp, wanted string) Parser[string] {
	return func(text string) (string, error) {
		if !pattern.MatchString(text) {
			return "", fmt.Errorf("%q is not %s", text, wanted)
		}
		return text, nil
	}
}

var variable = regexp.MustCompile(`\$\{(\w+)\}|\$([A-Za-z_]\w*)`)

// expandVariables does not use os.Expand, which would also take $1, $$ and their like for variables.
func expandVariables(text string) (expanded string, err error) {
	expanded = variable.ReplaceAllStringFunc(text, func(written string) string {
		name := strings.Trim(written, "${}")
		value := os.Getenv(name)
		if value == "" {
			err = fmt.Errorf("%s is not set in the environment; set it or write the value out", name)
		}
		return value
	})
	return expanded, err
}

// WithVariables expands this host's ${VAR} before it parses. It is not for text that a shell on the cluster will read.
func WithVariables[T any](parse Parser[T]) Parser[T] {
	return func(text string) (value T, err error) {
		text, err = expandVariables(text)
		if err != nil {
			return value, err
		}
		return parse(text)
	}
}

func homeOf(name string) (string, error) {
	if name == "" {
		return os.UserHomeDir()
	}
	account, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return account.HomeDir, nil
}

// LocalPath reads a path on this host. It expands ~, ~USER and ${VAR}, and a relative
// path starts at the file's folder.
func (s *Section) LocalPath(text string) (string, error) {
	text, err := expandVariables(text)
	if err != nil {
		return "", err
	}
	first, rest, _ := strings.Cut(text, "/")
	if name, isHome := strings.CutPrefix(first, "~"); isHome {
		home, err := homeOf(name)
		if err != nil {
			return "", fmt.Errorf("cannot expand %s (%w); write the path out", first, err)
		}
		text = filepath.Join(home, rest)
	}
	if !filepath.IsAbs(text) {
		text = filepath.Join(filepath.Dir(s.file.path), text)
	}
	path, err := filepath.Abs(text)
	s.file.localPaths[canonicalForm(path)] = true
	return path, err
}

// namePattern leaves the length to Name. A counted repeat of all letters
// would take milliseconds to compile, at every start of the agent too.
var namePattern = regexp.MustCompile(`^[\pL\d_][\pL\d_.-]*$`)

// Name reads the name of a check, or of anything else that is shown and typed.
func Name(text string) (string, error) {
	if !namePattern.MatchString(text) || utf8.RuneCountInString(text) > 64 {
		return "", fmt.Errorf("%q is not a name of up to 64 letters, digits, '.', '_' and '-'", text)
	}
	return text, nil
}
