package report

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// WindowRequest is a maintenance window as a person declares it.
type WindowRequest struct {
	When When
	// Length is given in the place of When.To.
	Length time.Duration
	// The window covers the Checks and those of the Cluster. Without either, it covers all.
	Checks  []string
	Cluster string
	By, Why string
}

// DeclareWindow stores a new window. It takes the config's checks, to find those of a cluster.
func (s Source) DeclareWindow(request WindowRequest, configured []*config.Check) (health.Window, error) {
	hasEnd := request.When.To != ""
	hasLength := request.Length != 0
	if hasEnd == hasLength {
		return health.Window{}, errors.New("a window needs its end, so that an overrun shows; give either --to or --for, as in --for 2h")
	}
	endOfTime := results.AllTime().To
	period, periodErr := request.When.Period(results.Period{From: s.Now, To: endOfTime}, s.Now)
	if request.Length > 0 {
		period.To = results.Earlier(period.From.Add(request.Length), endOfTime.Add(-time.Second))
	}
	known, storeErr := s.EveryCheck()
	ofCluster, clusterErr := checksOfCluster(configured, request.Cluster)
	err := errors.Join(periodErr, storeErr, clusterErr, yamlfile.RequireKnown("check", request.Checks, known))
	if err != nil {
		return health.Window{}, err
	}
	window := health.Window{
		ID:       "m" + agent.NewToken()[:7],
		Checks:   yamlfile.SortedNames(ofCluster, request.Checks),
		Period:   results.Period{From: period.From.UTC(), To: period.To.UTC()},
		Declared: s.Now.UTC(),
		By:       request.By,
		Why:      request.Why,
	}
	return window, s.keepWindow(window)
}

func (s Source) keepWindow(window health.Window) error {
	return s.Store.AddOverlay(store.Overlay{Windows: []health.Window{window}})
}

// checksOfCluster gives none for an empty name.
func checksOfCluster(configured []*config.Check, cluster string) (checks []string, err error) {
	if cluster == "" {
		return nil, nil
	}
	var clusters []string
	for _, check := range configured {
		if check.Cluster == nil {
			continue
		}
		clusters = append(clusters, check.Cluster.Name)
		if check.Cluster.Name == cluster {
			checks = append(checks, check.Name)
		}
	}
	return checks, yamlfile.RequireKnown("cluster with checks", []string{cluster}, yamlfile.SortedNames(clusters))
}

// EndWindow ends the window with that id now, or calls it off if it has not begun.
func (s Source) EndWindow(id string, isGone func(peer string) bool) (health.Window, error) {
	windows, err := s.windows()
	if err != nil {
		return health.Window{}, err
	}
	at := slices.IndexFunc(windows, func(window health.Window) bool { return window.ID == id })
	if at < 0 {
		return health.Window{}, fmt.Errorf("no window has the id %q; see hpcanary maintenance list", id)
	}
	window := windows[at]
	if !window.Ended.IsZero() || !window.To.After(s.Now) {
		return health.Window{}, fmt.Errorf("the window %s is over already, and what is past is not changed", id)
	}
	return s.endNow(window, isGone)
}

// EndCurrentWindow ends the window that is in force. It refuses unless there is exactly one.
func (s Source) EndCurrentWindow(isGone func(peer string) bool) (health.Window, error) {
	windows, err := s.windows()
	if err != nil {
		return health.Window{}, err
	}
	current := health.InForce(windows, s.Now)
	if len(current) != 1 {
		return health.Window{}, fmt.Errorf("%d windows are in force; name one by the id that hpcanary maintenance list gives", len(current))
	}
	return s.endNow(current[0], isGone)
}

// endNow leaves a peer's window to that peer, unless it is gone.
func (s Source) endNow(window health.Window, isGone func(peer string) bool) (health.Window, error) {
	switch {
	case s.Joined == nil:
	case window.Vantage == s.Vantage:
		window.Vantage = "" // as it is stored
	case !isGone(window.Vantage):
		return window, fmt.Errorf("the window %s was declared on the prober %s; end it there", window.ID, window.Vantage)
	}
	window.Ended = s.Now.UTC()
	return window, s.keepWindow(window)
}

// windows are all that apply at the source's vantage.
func (s Source) windows() ([]health.Window, error) {
	if s.Store == nil {
		return nil, nil
	}
	overlay, err := s.Store.Overlay()
	return s.windowsIn(overlay), err
}

// WindowsDuring lists the windows that reach into the period.
func (s Source) WindowsDuring(period results.Period) ([]health.Window, error) {
	windows, err := s.windows()
	isOutside := func(window health.Window) bool { return window.Within(period).Length() == 0 }
	return slices.DeleteFunc(windows, isOutside), err
}

// JudgeWindows adds to each window its notice and its overrun. It reads no history unless one of them is over.
func (s Source) JudgeWindows(windows []health.Window) ([]Window, error) {
	isOver := func(window health.Window) bool { return window.Actual().To.Before(s.Now) }
	if !slices.ContainsFunc(windows, isOver) {
		s.Checks = nil
	}
	history, err := s.Open(nil, results.Period{})
	if err != nil {
		return nil, err
	}
	judged := []Window{}
	for _, window := range windows {
		judged = append(judged, history.JudgeWindow(window))
	}
	return judged, nil
}
