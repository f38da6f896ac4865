// Package yamlfile reads YAML strictly. It gathers every problem, each with its
// file and line, so that one run shows them all.
package yamlfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"hpcanary/internal/lib/plaintext"
)

// The limits of a file, far above real use. Values count after aliases and host lists have been expanded.
const (
	maxFileBytes = 8 << 20
	maxDepth     = 32
	maxValues    = 2_000_000
	maxProblems  = 200
)

// Problem is one thing wrong in a file.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Message string `json:"message"`
}

func (p Problem) String() string { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Message) }

// Problems is the error of a file that cannot be used.
type Problems []Problem

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = problem.String()
	}
	return strings.Join(lines, "\n")
}

// File is a parsed file and what has been found wrong with it so far.
type File struct {
	// meanings are the values that have been read, by their section's trail and their key.
	meanings map[string]string

	// Text is its content in UTF-8 with plain line ends, which parses to the same.
	Text string
	Root *Section

	path             string
	errors, warnings Problems
	// expanded counts what single values, such as host lists, have stood for.
	expanded int
}

// ReadFile reads no more than Parse needs to refuse a file that is too long.
func ReadFile(path string) ([]byte, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return io.ReadAll(io.LimitReader(source, maxFileBytes+1))
}

// Open parses the file. A syntax error is returned as Problems.
func Open(path string) (*File, error) {
	data, err := ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse is Open for content that has been read.
func Parse(path string, data []byte) (*File, error) {
	if len(data) > maxFileBytes {
		return nil, Problems{{File: path, Line: 1, Message: "the file is larger than 8 MiB; is it the right one?"}}
	}
	data = plain(data)
	root, problem := parse(data)
	if problem != nil {
		problem.File = path
		return nil, Problems{*problem}
	}
	file := &File{path: path, Text: string(data)}
	file.Root = file.section("", root.Line, root)
	return file, nil
}

func parse(data []byte) (*yaml.Node, *Problem) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	for found := false; ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, checkExpansion(root)
		case err != nil:
			return nil, syntaxProblem(err, data)
		case isNull(document.Content[0]):
		case found:
			return nil, &Problem{Line: document.Line, Message: "a second YAML document starts here; remove the --- line and merge the two"}
		default:
			root, found = document.Content[0], true
		}
	}
}

var (
	errorLine        = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	tabIndent        = regexp.MustCompile(`(?m)^ *\t[ \t]*[^#\s]`)
	unquotedCron     = regexp.MustCompile(`\bcron: +\*[/ ]`)
	unknownAnchor    = regexp.MustCompile(`unknown anchor '(.+)'`)
	codeFence        = regexp.MustCompile("(?m)^```")
	unquotedVariable = regexp.MustCompile(`[{\[][^"'#]*\$\{`)
	unquotedRange    = regexp.MustCompile(`[{\[][^"'#]*\w\[\d`)
)

func syntaxProblem(err error, data []byte) *Problem {
	problem := &Problem{Line: 1, Message: "this is not valid YAML: " + errorLine.ReplaceAllString(err.Error(), "")}
	if match := errorLine.FindStringSubmatch(err.Error()); match != nil && match[1] != "" {
		problem.Line, _ = strconv.Atoi(match[1])
	}
	on := func(offset int, message string) *Problem {
		return &Problem{Line: bytes.Count(data[:offset], []byte("\n")) + 1, Message: message}
	}
	if at := tabIndent.FindIndex(data); at != nil {
		return on(at[0], "this line is indented with a tab; YAML needs spaces")
	}
	if at := codeFence.FindIndex(data); at != nil {
		return on(at[0], "this line is a Markdown fence, not YAML; remove the lines that start with ```")
	}
	if strings.Contains(err.Error(), "exceeded max depth") {
		return &Problem{Line: problem.Line, Message: fmt.Sprintf("the file nests deeper than %d levels; look for brackets that are not closed", maxDepth)}
	}
	if at := unquotedCron.FindIndex(data); at != nil {
		return on(at[0], `a cron expression that starts with * needs quotes, as in "*/5 * * * *"`)
	}
	if at := bytes.IndexRune(data, utf8.RuneError); at >= 0 && strings.Contains(err.Error(), "UTF-8") {
		return on(at, "this line is not UTF-8; save the file in that encoding")
	}
	if match := unknownAnchor.FindStringSubmatch(err.Error()); match != nil {
		return on(max(bytes.Index(data, []byte("*"+match[1])), 0), "no anchor &"+match[1]+" comes before this line; define one, or put the text in quotes")
	}
	// The parser names either the line of the trouble or the one before it.
	lines := bytes.Split(data, []byte("\n"))
	for number := problem.Line; number <= min(problem.Line+1, len(lines)); number++ {
		if unquotedVariable.Match(lines[number-1]) {
			return &Problem{Line: number, Message: `inside { } or [ ], a value with a variable needs quotes, as in "${HOME}/key"`}
		}
		if unquotedRange.Match(lines[number-1]) {
			return &Problem{Line: number, Message: `inside { } or [ ], a host list needs quotes, as in "n[1-4]"`}
		}
	}
	problem.Message += "; check the indentation, brackets and quotes on and after this line"
	return problem
}

// checkExpansion refuses aliases that contain themselves or multiply without end.
func checkExpansion(root *yaml.Node) *Problem {
	values := 0
	var within func(node *yaml.Node, depth int) bool
	within = func(node *yaml.Node, depth int) bool {
		values++
		return depth <= maxDepth && values <= maxValues &&
			!slices.ContainsFunc(resolve(node).Content, func(child *yaml.Node) bool { return !within(child, depth+1) })
	}
	if within(root, 0) {
		return nil
	}
	return &Problem{Line: root.Line, Message: fmt.Sprintf("the file nests deeper than %d levels or expands to more than %d values; look for an alias inside its own anchor", maxDepth, maxValues)}
}

// Err returns every problem found so far, in the order of their lines, or nil.
func (f *File) Err() error {
	if len(f.errors) == 0 {
		return nil
	}
	return byLine(f.errors)
}

// Warnings returns what is legal but probably not meant.
func (f *File) Warnings() Problems { return byLine(f.warnings) }

func byLine(problems Problems) Problems {
	return slices.Compact(slices.SortedStableFunc(slices.Values(problems), func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) }))
}

func (f *File) problem(line int, where, message string) Problem {
	const longest = 700
	if where != "" {
		message = where + ": " + message
	}
	return Problem{File: f.path, Line: line, Message: plaintext.Line(message, longest)}
}

func (f *File) reject(line int, where, message string) {
	if f.isHopeless() {
		return
	}
	f.errors = append(f.errors, f.problem(line, where, message))
	if len(f.errors) == maxProblems {
		f.errors = append(f.errors, f.problem(line, "", fmt.Sprintf("no more than %d problems are listed; mend these first", maxProblems)))
	}
}

// isHopeless means that reading on would take long, and tell nothing new.
func (f *File) isHopeless() bool { return len(f.errors) > maxProblems || f.expanded > maxValues }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
