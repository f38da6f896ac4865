package payload

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// VitalsCommand prints a node's load, memory and clock in any shell. The clock comes last, so that it is fresh.
const VitalsCommand = "cat /proc/loadavg /proc/meminfo; date +clock=%s.%N"

// ReadVitals returns what VitalsCommand would print.
func ReadVitals() string {
	load, _ := os.ReadFile("/proc/loadavg") // what is missing yields no value
	memory, _ := os.ReadFile("/proc/meminfo")
	now := time.Now()
	return fmt.Sprintf("%s%sclock=%d.%09d\n", load, memory, now.Unix(), now.Nanosecond())
}

var (
	loadAverage     = regexp.MustCompile(`(?m)^(\d+\.\d+) \d+\.\d+ \d+\.\d+ \d+/`)
	totalMemory     = regexp.MustCompile(`(?m)^MemTotal:\s+(\d{1,18}) kB`)
	availableMemory = regexp.MustCompile(`(?m)^MemAvailable:\s+(\d{1,18}) kB`)
	clockLine       = regexp.MustCompile(`(?m)^clock=(\d+\.\d+)`)
)

// ParseVitals reads text that arrived at the given time. The clock's offset is
// positive for a node that is ahead, and too low by the time that the text took to arrive.
func ParseVitals(text string, arrived time.Time) (values results.Measures) {
	find := func(pattern *regexp.Regexp) (float64, bool) {
		match := pattern.FindStringSubmatch(text)
		if match == nil {
			return 0, false
		}
		number, err := strconv.ParseFloat(match[1], 64)
		return number, err == nil
	}
	if load, found := find(loadAverage); found {
		values.Set("load", load)
	}
	total, _ := find(totalMemory)
	if available, found := find(availableMemory); found && total > 0 {
		values.Set("free_memory", units.Measured(available*1024))
		values.Set("free_memory_share", units.Measured(available/total))
	}
	if seconds, found := find(clockLine); found {
		nodeTime := time.UnixMilli(int64(seconds * 1000))
		offset := nodeTime.Sub(arrived).Round(time.Millisecond)
		values.Set("clock_offset", units.Elapsed(offset))
	}
	return values
}
