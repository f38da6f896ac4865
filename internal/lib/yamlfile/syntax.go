package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// parseDocument returns the root of the file's one document. Empty documents do not count.
func parseDocument(data []byte) (*yaml.Node, *Problem) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	hasDocument := false
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, checkExpansion(root)
		case err != nil:
			return nil, syntaxProblem(err, data)
		case isNull(document.Content[0]):
			continue
		case hasDocument:
			return nil, &Problem{Line: document.Line, Message: "a second YAML document starts here; remove the --- line and merge the two"}
		}
		root = document.Content[0]
		hasDocument = true
	}
}

// These match parts of the parser's errors.
var (
	errorPrefix   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`unknown anchor '(.+)'`)
)

// These match common mistakes in a file.
var (
	tabIndent        = regexp.MustCompile(`(?m)^ *\t[ \t]*[^#\s]`)
	unquotedCron     = regexp.MustCompile(`\bcron: +\*[/ ]`)
	codeFence        = regexp.MustCompile("(?m)^```")
	unquotedVariable = regexp.MustCompile(`[{\[][^"'#]*\$\{`)
	unquotedRange    = regexp.MustCompile(`[{\[][^"'#]*\w\[\d`)
)

// syntaxProblem names the mistake behind the parser's error, if it is a common one, and says how to mend it.
func syntaxProblem(err error, data []byte) *Problem {
	cause := err.Error()
	line := 1
	if match := errorPrefix.FindStringSubmatch(cause); match != nil && match[1] != "" {
		line, _ = strconv.Atoi(match[1])
	}
	problemAt := func(offset int, message string) *Problem {
		return &Problem{Line: bytes.Count(data[:offset], []byte("\n")) + 1, Message: message}
	}
	if at := tabIndent.FindIndex(data); at != nil {
		return problemAt(at[0], "this line is indented with a tab; YAML needs spaces")
	}
	if at := codeFence.FindIndex(data); at != nil {
		return problemAt(at[0], "this line is a Markdown fence, not YAML; remove the lines that start with ```")
	}
	if strings.Contains(cause, "exceeded max depth") {
		message := fmt.Sprintf("the file nests deeper than %d levels; look for brackets that are not closed", maxDepth)
		return &Problem{Line: line, Message: message}
	}
	if at := unquotedCron.FindIndex(data); at != nil {
		return problemAt(at[0], `a cron expression that starts with * needs quotes, as in "*/5 * * * *"`)
	}
	if at := bytes.IndexRune(data, utf8.RuneError); at >= 0 && strings.Contains(cause, "UTF-8") {
		return problemAt(at, "this line is not UTF-8; save the file in that encoding")
	}
	if match := unknownAnchor.FindStringSubmatch(cause); match != nil {
		anchor := match[1]
		at := max(bytes.Index(data, []byte("*"+anchor)), 0)
		return problemAt(at, "no anchor &"+anchor+" comes before this line; define one, or put the text in quotes")
	}
	if problem := missingQuotes(data, line); problem != nil {
		return problem
	}
	const advice = "check the indentation, brackets and quotes on and after this line"
	return &Problem{Line: line, Message: "this is not valid YAML: " + errorPrefix.ReplaceAllString(cause, "") + "; " + advice}
}

// missingQuotes looks at the line that the parser names and at the next, since the parser may name the line before the mistake.
func missingQuotes(data []byte, named int) *Problem {
	lines := bytes.Split(data, []byte("\n"))
	for number := named; number <= min(named+1, len(lines)); number++ {
		if unquotedVariable.Match(lines[number-1]) {
			return &Problem{Line: number, Message: `inside { } or [ ], a value with a variable needs quotes, as in "${HOME}/key"`}
		}
		if unquotedRange.Match(lines[number-1]) {
			return &Problem{Line: number, Message: `inside { } or [ ], a host list needs quotes, as in "n[1-4]"`}
		}
	}
	return nil
}

// countMarks counts what can part one value from the next, and so bounds their number before any is parsed.
func countMarks(data []byte) (marks int) {
	for _, mark := range []string{"\n", ",", ":", "[", "{", "- ", "? "} {
		marks += bytes.Count(data, []byte(mark))
	}
	return marks
}

// checkExpansion refuses aliases that contain themselves or multiply without end.
func checkExpansion(root *yaml.Node) *Problem {
	values, textBytes := 0, 0
	var isWithinLimits func(node *yaml.Node, depth int) bool
	isWithinLimits = func(node *yaml.Node, depth int) bool {
		values++
		textBytes += len(resolve(node).Value)
		if depth > maxDepth || values > maxValues || textBytes > maxTextBytes {
			return false
		}
		for _, child := range resolve(node).Content {
			if !isWithinLimits(child, depth+1) {
				return false
			}
		}
		return true
	}
	if isWithinLimits(root, 0) {
		return nil
	}
	if textBytes > maxTextBytes {
		const message = "with its aliases expanded, the file holds more than 32 MiB of text; put a long command into a script"
		return &Problem{Line: root.Line, Message: message}
	}
	const format = "the file nests deeper than %d levels or expands to more than %d values; look for an alias inside its own anchor"
	return &Problem{Line: root.Line, Message: fmt.Sprintf(format, maxDepth, maxValues)}
}
