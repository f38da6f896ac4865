package store

import (
	"encoding/binary"

	"hpcanary/internal/lib/ledger"
)

// A page of the ledger is framed as a chunk is. It leaves out the vantage and the cluster, which are its row's.

func encodePage(page ledger.Page) []byte {
	e := newEncoder()
	e.wholeNumbers(page.Hour, page.ReadUntil, page.ReadAt, page.WholeAt, page.SettledUntil, page.SettlingSince)
	e.count(len(page.Jobs))
	for _, job := range page.Jobs {
		e.text(job.ID)
		e.text(job.User)
		e.text(string(job.State))
		e.text(job.Nodes)
		e.text(job.FailedNode)
		e.integer(int64(job.Width))
		e.wholeNumbers(job.End-page.Hour, job.End-job.Start, job.Start-job.Submit)
	}
	for _, minutes := range [][]int64{page.Busy, page.UsersBusy} {
		e.count(len(minutes))
		for _, busy := range minutes {
			e.integer(busy)
		}
	}
	e.text(page.Nodes)
	e.drains(page.Drains)
	e.text(page.Watch.Nodes)
	e.drains(page.Watch.Drains)
	e.count(len(page.Watch.Spans))
	for _, span := range page.Watch.Spans {
		e.integer(span.From)
		e.integer(span.To)
	}
	return e.finish()
}

func (e *encoder) wholeNumbers(numbers ...int64) {
	for _, number := range numbers {
		e.digits = binary.AppendVarint(e.digits, number)
	}
}

func (e *encoder) drains(drains []ledger.Drain) {
	e.count(len(drains))
	for _, drain := range drains {
		e.text(drain.Nodes)
		e.text(drain.State)
		e.text(drain.Reason)
		e.wholeNumbers(drain.From, drain.To)
		if drain.IsPlanned {
			e.integer(1)
		} else {
			e.integer(0)
		}
	}
}

// decodePage fills in an empty page. With errDamaged, it returns that as it was.
func decodePage(data []byte, empty ledger.Page) (ledger.Page, error) {
	d, err := newDecoder(data)
	if err != nil {
		return empty, err
	}
	page := empty
	page.Head = ledger.Head{Hour: d.wholeNumber(), ReadUntil: d.wholeNumber(), ReadAt: d.wholeNumber(), WholeAt: d.wholeNumber()}
	page.SettledUntil = d.wholeNumber()
	page.SettlingSince = d.wholeNumber()
	page.Jobs = make([]ledger.Job, d.count())
	for i := range page.Jobs {
		job := ledger.Job{ID: d.text(), User: d.text(), State: ledger.State(d.text()), Nodes: d.text(), FailedNode: d.text()}
		job.Width = d.integer()
		job.End = page.Hour + d.wholeNumber()
		job.Start = job.End - d.wholeNumber()
		job.Submit = job.Start - d.wholeNumber()
		page.Jobs[i] = job
	}
	for _, minutes := range []*[]int64{&page.Busy, &page.UsersBusy} {
		for range d.count() {
			*minutes = append(*minutes, int64(d.integer()))
		}
	}
	page.Nodes = d.text()
	page.Drains = d.drains()
	page.Watch = ledger.Watch{Nodes: d.text(), Drains: d.drains()}
	for range d.count() {
		page.Watch.Spans = append(page.Watch.Spans, ledger.Span{From: int64(d.integer()), To: int64(d.integer())})
	}
	if d.hasFailed {
		return empty, errDamaged
	}
	return page, nil
}

func (d *decoder) wholeNumber() int64 { return d.signed(d.digits) }

func (d *decoder) drains() (drains []ledger.Drain) {
	for range d.count() {
		drain := ledger.Drain{Nodes: d.text(), State: d.text(), Reason: d.text()}
		drain.Span = ledger.Span{From: d.wholeNumber(), To: d.wholeNumber()}
		drain.IsPlanned = d.integer() == 1
		drains = append(drains, drain)
	}
	return drains
}
