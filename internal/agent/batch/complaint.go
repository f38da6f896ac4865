package batch

import "strings"

// BlamesAccount reports whether a batch system's refusal of a job is about the account that it is charged to.
// No dialect has a code for that, and all of them use the word.
func BlamesAccount(complaint string) bool {
	return strings.Contains(strings.ToLower(complaint), "account")
}

// BlamesFolder reports whether a batch system's complaint about a job names the folder, which starts with / or ~/.
func BlamesFolder(complaint, folder string) bool {
	return strings.Contains(complaint, strings.TrimPrefix(folder, "~"))
}
