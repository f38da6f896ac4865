package probes

import (
	"context"
	"fmt"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// The values of an accounting check. The first two are of the last hour.
const (
	valueEnded        = "ended"
	valueSystemFailed = "system_failed"
	valueUnreadHours  = "unread_hours"
)

// MostRecordQueries bounds one round. Each query is of one hour.
const MostRecordQueries = 24

func readAccounting(check *config.Check) Probe {
	history := yamlfile.Value(check.Section, "history", units.ParseDuration, 31*24*time.Hour)
	if history < time.Hour || history > 366*24*time.Hour {
		check.Section.Reject("history", "it must be from 1h to 366d")
	}
	if dialect, known := requireBatch(check); known && dialect.Records == nil {
		check.Section.Reject("", "a plain account cannot read the record of all users' jobs on "+dialect.Name+"; remove this check")
	}
	if check.Section.Has("quorum") {
		check.Section.Reject("quorum", "accounting is judged on the whole machine; remove it")
	}
	accuser := &accuser{check: check}
	tasks := func(_ context.Context, round Round) ([]Task, error) {
		reader := recordReader{Round: round, timeout: check.Timeout, history: history}
		run := func(ctx context.Context) Observation {
			whole, err := reader.read(ctx)
			if err != nil {
				return observed(results.Result{}, err)
			}
			suspects, err := accuser.review(round)
			seen := observed(results.Result{Finding: fault.Pass("")}, ownFault(err))
			seen.Parts = append([]results.Result{whole}, suspects...)
			return seen
		}
		return []Task{{SelfTimed: true, Run: run}}, nil
	}
	return Probe{
		Subject:   "the record of users' jobs",
		Tasks:     tasks,
		defaults:  defaults{every: 5 * time.Minute, timeout: time.Minute},
		measures:  measures{values: []value{{valueEnded, units.Count}, {valueSystemFailed, units.Count}, {valueUnreadHours, units.Count}}},
		JudgedOn:  health.WholeMachine,
		tests:     partOf(check, results.PartRecords),
		OnCluster: true,
		Usage:     Usage{ReadsRecords: true},
	}
}

// ownFault is for an error of the state folder, which may be nil.
func ownFault(err error) error {
	if err == nil {
		return nil
	}
	return fault.Unknown(results.ReasonProber, "", "the users' jobs cannot be kept or read back: "+err.Error())
}

// recordReader is one round's reading of the batch system's records.
type recordReader struct {
	Round
	timeout, history time.Duration
}

// hourRead is an answer that has yet to be kept.
type hourRead struct {
	span ledger.Span
	ledger.Answer
}

// read brings the ledger up to date, the latest hours first, and gives the result of the whole machine.
func (r recordReader) read(ctx context.Context) (results.Result, error) {
	now := time.Now().Unix()
	known, err := r.Ledger.Summaries(ledger.Span{From: now - int64(r.history.Seconds()), To: now + 1})
	if err != nil {
		return results.Result{}, ownFault(err)
	}
	due, unread := r.dueHours(known, now)
	answers, failure := r.ask(ctx, due, now)
	if len(answers) == 0 {
		return results.Result{}, failure
	}
	if !seesOtherUsers(answers, known, now) {
		const message = "no other user's job is to be seen, and the account may be allowed to see only its own"
		return results.Result{}, fault.Unknown(results.ReasonRecords, "", message)
	}
	for _, answer := range answers {
		add := func(page *ledger.Page) { page.AddAnswer(answer.Answer, answer.span.To, now) }
		if err := r.Ledger.Update(answer.span.From, add); err != nil {
			return results.Result{}, ownFault(err)
		}
		delete(unread, answer.span.From)
	}
	return r.describe(now, len(unread), failure)
}

// dueHours lists the hours to read, the latest first. Unread are those that have not been read up to their end, or to now.
//
// Records come late after an outage of the database. So a page is read again until it has settled,
// and then each time that it has been whole four times as long.
func (r recordReader) dueHours(known []ledger.Summary, now int64) (due []int64, unread map[int64]bool) {
	heads := map[int64]ledger.Head{}
	for _, summary := range known {
		heads[summary.Hour] = summary.Head
	}
	unread = map[int64]bool{}
	for hour := ledger.HourOf(now - 1); hour+ledger.Hour > now-int64(r.history.Seconds()); hour -= ledger.Hour {
		head := heads[hour]
		canSettle := head.Settled().Seconds() < ledger.Hour && now-head.SettlingSince >= ledger.Settling
		mayHaveLateRecords := now-hour < ledger.LateFor && now-head.WholeAt >= 4*(head.ReadAt-head.WholeAt)
		if head.WholeAt == 0 {
			unread[hour] = true
		}
		if head.WholeAt == 0 || canSettle || mayHaveLateRecords {
			due = append(due, hour)
		}
	}
	return due, unread
}

// ask makes one query at a time, and starts none once a quarter of the interval has gone by.
// It stops if the first fails. It goes on past one later failure, so that an hour which cannot be read does not hide those before it.
func (r recordReader) ask(ctx context.Context, hours []int64, now int64) (answers []hourRead, failure error) {
	began := time.Now()
	salt := r.salt()
	for i, hour := range hours[:min(len(hours), MostRecordQueries)] {
		if i > 1 && time.Since(began) > min(r.Interval/4, r.timeout) {
			break
		}
		query := ledger.Query{Span: ledger.Span{From: hour, To: min(hour+ledger.Hour, now)}, Salt: salt, ChecksAccess: i == 0}
		answer, err := r.Canaries.ReadRecords(ctx, r.timeout, query)
		if err == nil {
			answers = append(answers, hourRead{span: query.Span, Answer: answer})
			continue
		}
		if i == 0 || failure != nil {
			return answers, err
		}
		failure = err
	}
	return answers, failure
}

func (r recordReader) salt() (salt string) {
	const key = "user-salt"
	r.Memory.Exclusively(func() {
		salt, _ = store.LoadMemo[string](r.Memory, key) // with a new one, earlier jobs only seem to be of other users
		if salt == "" {
			salt = agent.NewToken() + agent.NewToken()
			store.SaveMemo(r.Memory, key, salt)
		}
	})
	return salt
}

// seesOtherUsers goes by the batch system's word, or else by having seen another user's job in the last day.
func seesOtherUsers(answers []hourRead, known []ledger.Summary, now int64) bool {
	var seen ledger.Totals
	for _, summary := range known {
		if now-summary.Hour < 24*ledger.Hour {
			seen.Add(summary.Totals)
		}
	}
	for _, answer := range answers {
		page := ledger.Page{Head: ledger.Head{Hour: answer.span.From, ReadUntil: answer.span.To}, Reading: answer.Reading}
		seen.Add(page.Summary().Totals)
	}
	return answers[0].SeesAll || seen.Count() > 0 || seen.UsersBusy > 0
}

func (r recordReader) describe(now int64, unread int, failure error) (results.Result, error) {
	lastHour := ledger.Span{From: now - ledger.Hour, To: now}
	var totals ledger.Totals
	summaries, err := r.Ledger.Summaries(lastHour)
	if err == nil {
		err = r.Ledger.Pages(summaries, func(page ledger.Page) { totals.Add(page.TotalsIn(lastHour)) })
	}
	lost := totals.Count(ledger.NodeFail, ledger.BootFail)
	ended := plaintext.Plural(int(totals.Count()), "job")
	message := fmt.Sprintf("%s of users ended in the last hour, %d of them by a node's failure", ended, lost)
	if unread > 0 {
		message += "; it has yet to read " + plaintext.Plural(unread, "earlier hour")
	}
	if failure != nil {
		message += "; " + fault.From(failure).Message
	}
	result := results.Result{Target: health.WholeMachine, Finding: fault.Pass(message)}
	result.Values.Set(valueEnded, float64(totals.Count()))
	result.Values.Set(valueSystemFailed, float64(lost))
	result.Values.Set(valueUnreadHours, float64(unread))
	return result, ownFault(err)
}
