package probes

import (
	"path"
	"strings"

	"fmt"
	"regexp"

	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// parsePattern refuses a pattern that could never fail.
func parsePattern(text string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("%w; put a backslash before each of ()[]*+? that is meant as itself", err)
	}
	if pattern.MatchString("") && pattern.MatchString("\x00") {
		return nil, fmt.Errorf("%q matches anything, so it could never fail; make it stricter", text)
	}
	return pattern, nil
}

func parseFolder(text string) (string, error) {
	cleaned := path.Clean(text)
	if cleaned == "~" {
		cleaned = "~/"
	}
	isRooted := path.IsAbs(cleaned) || strings.HasPrefix(cleaned, "~/")
	if !isRooted || strings.ContainsAny(text, "\x00\n$") {
		return "", fmt.Errorf("%q is not a folder on the cluster; write it out from / or ~/, without variables", text)
	}
	return cleaned, nil
}

func parseSize(most int) yamlfile.Parser[int] {
	return func(text string) (int, error) {
		size, err := units.Parse(text, units.Bytes)
		if err == nil && (size < 1 || size > float64(most)) {
			err = fmt.Errorf("%q is not a size from 1B to %dGiB; this is a test of health, so keep it small", text, most>>30)
		}
		return int(size), err
	}
}
