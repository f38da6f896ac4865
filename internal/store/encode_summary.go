package store

import (
	"hpcanary/internal/health"
	"hpcanary/results"
)

// encodeSummary encodes a summary in the same way as a chunk. It has the total of the hours'
// timings in their place, which is all that most reports need. encodeHours has the hours themselves.
func encodeSummary(summary health.Summary) []byte {
	e := newEncoder()
	e.moment(summary.First)
	e.moment(summary.Last)
	e.count(len(summary.Runs))
	for _, run := range summary.Runs {
		e.run(run)
	}
	e.count(len(summary.Jobs))
	for _, job := range summary.Jobs {
		e.text(job.Token)
		e.moment(job.At)
		e.text(string(job.Status))
	}
	e.timings(summary.Timings())
	return e.finish()
}

// decodeSummary undoes encodeSummary and, unless hours is nil, encodeHours. Total is the timings of all the hours.
func decodeSummary(data, hours []byte) (summary health.Summary, total health.Timings, err error) {
	d, err := newDecoder(data)
	if err != nil {
		return summary, total, err
	}
	summary.First = d.moment()
	summary.Last = d.moment()
	summary.Runs = make([]health.Run, d.count())
	for i := range summary.Runs {
		summary.Runs[i] = d.run()
	}
	for range d.count() {
		var job health.JobSummary
		job.Token = d.text()
		job.At = d.moment()
		job.Status = results.Status(d.text())
		summary.Jobs = append(summary.Jobs, job)
	}
	total = d.timings()
	if d.hasFailed {
		return health.Summary{}, health.Timings{}, errDamaged
	}
	if hours != nil {
		summary.Hours, err = decodeHours(hours)
	}
	return summary, total, err
}

func encodeHours(hours []health.HourSummary) []byte {
	e := newEncoder()
	e.count(len(hours))
	for _, hour := range hours {
		e.moment(hour.Start)
		e.timings(hour.Timings)
	}
	return e.finish()
}

func decodeHours(data []byte) (hours []health.HourSummary, err error) {
	d, err := newDecoder(data)
	if err != nil {
		return nil, err
	}
	for range d.count() {
		start := d.moment()
		hours = append(hours, health.HourSummary{Start: start, Timings: d.timings()})
	}
	if d.hasFailed {
		return nil, errDamaged
	}
	return hours, nil
}

func (e *encoder) run(run health.Run) {
	e.moment(run.From)
	e.moment(run.Last)
	e.moment(run.Until)
	e.finding(run.Finding)
	e.integer(int64(run.Count))
	e.integer(int64(run.Nodes.Total))
	e.integer(int64(run.Nodes.Available))
	e.integer(int64(run.Nodes.Unknown))
	e.troubles(run.Troubles)
	e.text(run.Criteria)
}

func (d *decoder) run() (run health.Run) {
	run.From = d.moment()
	run.Last = d.moment()
	run.Until = d.moment()
	run.Finding = d.finding()
	run.Count = d.integer()
	run.Nodes.Total = d.integer()
	run.Nodes.Available = d.integer()
	run.Nodes.Unknown = d.integer()
	run.Troubles = d.troubles()
	if !d.isFirstFormat() {
		run.Criteria = d.text()
	}
	return run
}

func (e *encoder) timings(timings health.Timings) {
	e.integer(timings.Timeouts)
	e.count(len(timings.Measures))
	for _, measure := range timings.Measures {
		e.text(measure.Name)
		e.number(measure.Max)
		e.integer(int64(measure.Lowest))
		e.count(len(measure.Counts))
		for _, count := range measure.Counts {
			e.integer(count)
		}
	}
}

func (d *decoder) timings() (timings health.Timings) {
	timings.Timeouts = int64(d.integer())
	timings.Measures = make([]health.Histogram, d.count())
	for i := range timings.Measures {
		measure := &timings.Measures[i]
		measure.Name = d.text()
		measure.Max = d.number()
		measure.Lowest = d.integer()
		measure.Counts = make([]int64, d.count())
		for bucket := range measure.Counts {
			measure.Counts[bucket] = int64(d.integer())
		}
	}
	return timings
}
