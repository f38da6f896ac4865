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

const (
	manual   = "docs/faults.md"
	labTests = "./test/lab"
)

func main() {
	write := flag.Bool("write", false, "put the rows that have no gap into "+manual)
	parallel := flag.Int("parallel", 3, "how many labs run at once")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: scripts/catalogue [--write] [--parallel N] [ROW...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	err := run(flag.Args(), *parallel, *write)
	if err != nil {
		fmt.Fprintln(os.Stderr, "catalogue:", err)
		os.Exit(1)
	}
}

func run(ids []string, parallel int, write bool) error {
	chosen, err := choose(ids)
	if err != nil {
		return err
	}
	tests, err := findTests(labTests)
	if err != nil {
		return err
	}
	var names []string
	for _, row := range chosen {
		names = append(names, tests[row.id]...)
	}
	// An error outside any row, such as a failed build, is returned only after the table has shown its gaps.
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
		err = refresh(manual, outcomes)
		return errors.Join(failure, err)
	}
	return failure
}

// choose returns the rows with these ids in the table's order, or every row if there are no ids.
func choose(ids []string) ([]row, error) {
	if len(ids) == 0 {
		return rows, nil
	}
	for _, id := range ids {
		isRow := slices.ContainsFunc(rows, func(row row) bool { return row.id == id })
		if !isRow {
			return nil, fmt.Errorf("%q is not a row; give flags first, and then ids from %s, such as L1", id, manual)
		}
	}
	var chosen []row
	for _, row := range rows {
		if slices.Contains(ids, row.id) {
			chosen = append(chosen, row)
		}
	}
	return chosen, nil
}
