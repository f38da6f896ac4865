// Command catalogue runs the lab tests of the catalogue of faults, and prints what the binary said about each.
// scripts/catalogue prepares the lab and starts it, in the repository's root.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
)

const manual = "docs/faults.md"

func main() {
	write := flag.Bool("write", false, "put the rows that have no gap into "+manual)
	parallel := flag.Int("parallel", 3, "how many labs run at once")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: scripts/catalogue [--write] [--parallel N] [ROW...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if err := run(flag.Args(), *parallel, *write); err != nil {
		fmt.Fprintln(os.Stderr, "catalogue:", err)
		os.Exit(1)
	}
}

func run(ids []string, parallel int, write bool) error {
	chosen, err := choose(ids)
	if err != nil {
		return err
	}
	tests, err := findTests("test/lab")
	if err != nil {
		return err
	}
	var names []string
	for _, row := range chosen {
		names = append(names, tests[row.id]...)
	}
	// A failure outside any row, such as a build's, comes after the table that shows its gaps.
	seen, failure := runTests(names, parallel)
	var outcomes []outcome
	var gaps []string
	for _, row := range chosen {
		judged := seen.judge(row, tests[row.id])
		outcomes = append(outcomes, judged)
		if judged.gap != "" {
			gaps = append(gaps, row.id)
		}
	}
	fmt.Print(table(outcomes))
	fmt.Fprintf(os.Stderr, "\n%d of %d rows have the right verdict.\n", len(chosen)-len(gaps), len(chosen))
	if len(gaps) > 0 {
		failure = fmt.Errorf("there are gaps; to try them again: scripts/catalogue %s", strings.Join(gaps, " "))
	}
	if write {
		return errors.Join(failure, refresh(manual, outcomes))
	}
	return failure
}

// choose gives every row if none is named.
func choose(ids []string) ([]row, error) {
	for _, id := range ids {
		if !slices.ContainsFunc(rows, func(row row) bool { return row.id == id }) {
			return nil, fmt.Errorf("%q is not a row; give flags first, and then ids from %s, such as L1", id, manual)
		}
	}
	return slices.DeleteFunc(slices.Clone(rows), func(row row) bool { return len(ids) > 0 && !slices.Contains(ids, row.id) }), nil
}
