package web

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/report"
)

func FuzzQuery(f *testing.F) {
	f.Add("cursor=3_1804557780000000000&limit=2&from=7d&to=2027-03-09+14:00&check=a")
	f.Add("cursor=9223372036854775807&month=2027-03")
	source := report.Source{Rules: config.DefaultRules(), Now: time.Date(2027, 3, 9, 2, 0, 0, 0, time.UTC)}
	f.Fuzz(func(t *testing.T, raw string) {
		request := &http.Request{URL: &url.URL{RawQuery: raw}}
		q := queryOf(request, "check", "cursor", "from", "limit", "month", "to")
		period := q.reportPeriod(source)
		limit := q.limit(defaultLimit)
		checks := q.checks([]string{"a"})
		page, _ := pageOf(checks, q.cursor(), limit)
		if q.err != nil {
			code := statusCodeOf(q.err)
			if code/100 != 4 || len(q.err.Error()) > 8000 {
				t.Errorf("want a short refusal, got %d: %v", code, q.err)
			}
			return
		}
		if period.Length() == 0 || len(page) > limit {
			t.Errorf("it took %v, and gave %d of %d", period, len(page), limit)
		}
	})
}
