package store

import (
	"encoding/binary"
	"time"

	"hpcanary/internal/health"
	"hpcanary/results"
)

// moment writes the step from the moment before it.
func (e *encoder) moment(moment time.Time) {
	e.digits = binary.AppendVarint(e.digits, e.scale(moment.UnixNano()-e.clock))
	e.clock = moment.UnixNano()
}

func (d *decoder) moment() time.Time {
	d.clock += d.scale() * d.signed(d.digits)
	return time.Unix(0, d.clock).UTC()
}

func (e *encoder) whole(numbers ...int64) {
	for _, number := range numbers {
		e.shape = binary.AppendUvarint(e.shape, uint64(number))
	}
}

func (d *decoder) whole() int { return int(d.unsigned(d.shape)) }

// encodeSummary has the hours' total in their place.
func encodeSummary(summary health.Summary) []byte {
	e := newEncoder()
	e.moment(summary.First)
	e.moment(summary.Last)
	e.count(len(summary.Runs))
	for _, run := range summary.Runs {
		e.moment(run.From)
		e.moment(run.Last)
		e.moment(run.Until)
		e.finding(run.Finding)
		e.whole(int64(run.Count), int64(run.Nodes.Total), int64(run.Nodes.Available), int64(run.Nodes.Unknown))
		e.troubles(run.Troubles)
	}
	e.count(len(summary.Jobs))
	for _, job := range summary.Jobs {
		e.text(job.Token)
		e.moment(job.At)
		e.text(string(job.Status))
	}
	e.timings(summary.Timings())
	return e.seal()
}

func encodeHours(hours []health.HourSummary) []byte {
	e := newEncoder()
	e.count(len(hours))
	for _, hour := range hours {
		e.moment(hour.Start)
		e.timings(hour.Timings)
	}
	return e.seal()
}

func (e *encoder) timings(timings health.Timings) {
	e.whole(timings.Timeouts)
	e.count(len(timings.Measures))
	for _, measure := range timings.Measures {
		e.text(measure.Name)
		e.number(measure.Max)
		e.whole(int64(measure.Lowest), int64(len(measure.Counts)))
		e.whole(measure.Counts...)
	}
}

// decodeSummary leaves the hours out if they are nil.
func decodeSummary(data, hours []byte) (summary health.Summary, total health.Timings, err error) {
	d, err := newDecoder(data)
	if err != nil {
		return summary, total, err
	}
	summary.First = d.moment()
	summary.Last = d.moment()
	summary.Runs = make([]health.Run, d.count())
	for i := range summary.Runs {
		summary.Runs[i] = health.Run{
			From: d.moment(), Last: d.moment(), Until: d.moment(), Finding: d.finding(),
			Count: d.whole(), Nodes: health.NodeCount{Total: d.whole(), Available: d.whole(), Unknown: d.whole()},
			Troubles: d.troubles(),
		}
	}
	for range d.count() {
		summary.Jobs = append(summary.Jobs, health.JobSummary{Token: d.text(), At: d.moment(), Status: results.Status(d.text())})
	}
	total = d.timings()
	if !d.failed && hours != nil {
		d, err = newDecoder(hours)
		if err != nil {
			return summary, total, err
		}
		for range d.count() {
			summary.Hours = append(summary.Hours, health.HourSummary{Start: d.moment(), Timings: d.timings()})
		}
	}
	if d.failed {
		return health.Summary{}, health.Timings{}, errDamaged
	}
	return summary, total, nil
}

func (d *decoder) timings() health.Timings {
	timings := health.Timings{Timeouts: int64(d.whole()), Measures: make([]health.Histogram, d.count())}
	for i := range timings.Measures {
		measure := health.Histogram{Name: d.text(), Max: d.number(), Lowest: d.whole(), Counts: make([]int64, d.count())}
		for bucket := range measure.Counts {
			measure.Counts[bucket] = int64(d.whole())
		}
		timings.Measures[i] = measure
	}
	return timings
}
