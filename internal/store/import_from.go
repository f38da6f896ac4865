package store

import (
	"fmt"
	"io"

	"hpcanary/config"
)

// ImportFrom reads an export, or another tool's results, and imports all of it or nothing. Name is what errors call
// the input, and vantage is for the records that state none. A verdict that is missing is derived by the quorum
// of the configured check of that name, or else from all of its targets.
func (s *Store) ImportFrom(in io.Reader, name, vantage string, configured []*config.Check) (ImportCounts, error) {
	batch, err := ReadExport(in, name, vantage)
	if err != nil {
		return ImportCounts{}, fmt.Errorf("nothing was imported:\n%s", err) //nolint:errorlint // the heading must be printed with the lines
	}
	quorumOf := func(name string) config.Quorum {
		for _, check := range configured {
			if check.Name == name {
				return check.Quorum
			}
		}
		return config.Quorum{Share: 1}
	}
	return s.Import(batch, NewDeriver(quorumOf))
}
