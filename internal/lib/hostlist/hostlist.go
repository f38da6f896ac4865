// Package hostlist expands and folds Slurm-style lists such as n[01-04,7],login1.
package hostlist

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// MaxHosts bounds an expansion, far above the largest machines.
const MaxHosts = 1 << 18

var (
	errTooMany  = fmt.Errorf("it expands to more than %d hosts", MaxHosts)
	numberRange = regexp.MustCompile(`^(\d{1,18})(?:-(\d{1,18}))?$`)
	lastNumber  = regexp.MustCompile(`^(.*?)(\d{1,18})(\D*)$`)
)

// Expand lists the hosts of an expression in order, repeats included. Slurm's
// placeholders for "no nodes" give none.
func Expand(expression string) ([]string, error) {
	if expression == "None assigned" || expression == "(null)" {
		return nil, nil
	}
	var hosts []string
	for _, pattern := range splitOutsideBrackets(expression) {
		names, err := expandPattern(pattern, MaxHosts-len(hosts))
		if err != nil {
			return nil, fmt.Errorf("%q is not a host list such as n[01-04,07]: %w", expression, err)
		}
		hosts = append(hosts, names...)
	}
	return hosts, nil
}

// Set expands an expression from a batch system into a set. An expression that cannot be read gives an empty set.
func Set(expression string) map[string]bool {
	hosts, _ := Expand(expression)
	return SetOf(hosts)
}

// SetOf makes a set of the hosts.
func SetOf(hosts []string) map[string]bool {
	set := make(map[string]bool, len(hosts))
	for _, host := range hosts {
		set[host] = true
	}
	return set
}

// splitOutsideBrackets splits at commas and spaces.
func splitOutsideBrackets(expression string) []string {
	var patterns []string
	start := 0
	inBrackets := false
	for i, r := range expression + "," {
		isSeparator := !inBrackets && (r == ',' || unicode.IsSpace(r))
		switch {
		case r == '[' || r == ']':
			inBrackets = r == '['
		case isSeparator || i == len(expression):
			if i > start {
				patterns = append(patterns, expression[start:i])
			}
			start = i + len(string(r))
		}
	}
	return patterns
}

// expandPattern expands a name with any number of brackets, such as r[1-2]n[1-4], into at most room hosts.
func expandPattern(pattern string, room int) ([]string, error) {
	const longestName = 255
	names := []string{""}
	for pattern != "" {
		literal, rest, opens := strings.Cut(pattern, "[")
		inner, after, closes := strings.Cut(rest, "]")
		if strings.Contains(literal, "]") || opens != closes {
			return nil, errors.New("its brackets do not match")
		}
		numbers := []string{""}
		if opens {
			var err error
			numbers, err = expandRanges(inner)
			if err != nil {
				return nil, err
			}
		}
		if len(names)*len(numbers) > room {
			return nil, errTooMany
		}
		if len(names[0])+len(literal)+len(numbers[0]) > longestName {
			return nil, fmt.Errorf("a name is longer than %d characters", longestName)
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				longer = append(longer, name+literal+number)
			}
		}
		names = longer
		pattern = after
	}
	return names, nil
}

// expandRanges pads each range to the width of its first number, as Slurm does.
func expandRanges(ranges string) ([]string, error) {
	var numbers []string
	for part := range strings.SplitSeq(ranges, ",") {
		match := numberRange.FindStringSubmatch(part)
		if match == nil {
			return nil, fmt.Errorf("%q is neither a number nor a range", part)
		}
		low := number(match[1])
		high := number(cmp.Or(match[2], match[1]))
		if high < low {
			return nil, fmt.Errorf("the range %s runs backward", part)
		}
		if high-low >= int64(MaxHosts-len(numbers)) {
			return nil, errTooMany
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, padded(n, len(match[1])))
		}
	}
	return numbers, nil
}

// number reads digits that a pattern has already limited to 18.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func padded(n int64, width int) string { return fmt.Sprintf("%0*d", width, n) }

// numberedName is a host's name, cut around its last number. A name without a number is all prefix.
type numberedName struct{ prefix, digits, suffix string }

func splitName(host string) numberedName {
	match := lastNumber.FindStringSubmatch(host)
	if match == nil || strings.Contains(host, "[") { // a target may be a host list already
		return numberedName{prefix: host}
	}
	return numberedName{prefix: match[1], digits: match[2], suffix: match[3]}
}

func compareNames(a, b numberedName) int {
	return cmp.Or(
		cmp.Compare(a.prefix, b.prefix),
		cmp.Compare(a.suffix, b.suffix),
		cmp.Compare(len(a.digits), len(b.digits)),
		cmp.Compare(a.digits, b.digits),
	)
}

// foldsWith reports whether a later name can share this one's brackets.
func (n numberedName) foldsWith(later numberedName) bool {
	return n.digits != "" && later.prefix == n.prefix && later.suffix == n.suffix
}

// Fold writes a set of hosts as a short expression that Expand reads back.
func Fold(hosts []string) string { return fold(hosts, splitName) }

// FoldAtEnd is Fold for programs that take nothing after a closing bracket.
func FoldAtEnd(hosts []string) string {
	return fold(hosts, func(host string) numberedName {
		name := splitName(host)
		if name.suffix != "" {
			return numberedName{prefix: host}
		}
		return name
	})
}

func fold(hosts []string, split func(host string) numberedName) string {
	names := make([]numberedName, len(hosts))
	for i, host := range hosts {
		names[i] = split(host)
	}
	slices.SortFunc(names, compareNames)
	names = slices.Compact(names)
	var patterns []string
	for len(names) > 0 {
		first := names[0]
		count := 1
		for count < len(names) && first.foldsWith(names[count]) {
			count++
		}
		middle := first.digits
		if count > 1 {
			middle = "[" + foldNumbers(names[:count]) + "]"
		}
		patterns = append(patterns, first.prefix+middle+first.suffix)
		names = names[count:]
	}
	return strings.Join(patterns, ",")
}

// foldNumbers writes the numbers of sorted names as ranges, as in 01-04,07.
func foldNumbers(names []numberedName) string {
	var ranges []string
	for len(names) > 0 {
		low := names[0].digits
		count := 1
		for count < len(names) && names[count].digits == padded(number(low)+int64(count), len(low)) {
			count++
		}
		text := low
		if count > 1 {
			text += "-" + names[count-1].digits
		}
		ranges = append(ranges, text)
		names = names[count:]
	}
	return strings.Join(ranges, ",")
}
