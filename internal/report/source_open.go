package report

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// Choice says whose results to read, and by which rules. In the zero Choice, both are worked out from what is stored.
type Choice struct {
	Vantage string
	Rules   RulesFrom
}

var errWhichVantage = errors.New("there are results only from other probers; choose one, or all, with --vantage")

// ownSource is this prober's, by the config's rules. It has no store yet.
func ownSource(settings *config.Config) Source {
	source := Source{Vantage: settings.Vantage, Joined: settings.Vantages(), Rules: settings.Rules, RulesFrom: FromConfig, Now: time.Now()}
	for _, check := range settings.Checks {
		source.Checks = append(source.Checks, check.Name)
	}
	return source
}

// OpenOwn opens this prober's results for reading, by the config's rules. The source has no Store
// if nothing has been recorded. The caller must close it.
func OpenOwn(settings *config.Config, log *slog.Logger) (source Source, err error) {
	source = ownSource(settings)
	source.Store, err = store.OpenExisting(settings.StateDir, log)
	if errors.Is(err, store.ErrEmpty) {
		return source, nil
	}
	return source, err
}

// OpenOwnForWriting is OpenOwn for a command that adds to the store, and creates the store if need be.
func OpenOwnForWriting(settings *config.Config, log *slog.Logger) (Source, error) {
	state, err := store.Open(settings.StateDir, log)
	if err != nil {
		return Source{}, err
	}
	source := ownSource(settings)
	source.Store = state
	source.Now = source.Now.Truncate(time.Millisecond).In(settings.Timezone)
	return source, nil
}

// OpenChosen opens the chosen results for reading. An empty store is an error only if something was chosen.
// The caller must close the source.
func OpenChosen(settings *config.Config, choice Choice, log *slog.Logger) (source Source, err error) {
	source = ownSource(settings)
	source.Store, err = store.OpenExisting(settings.StateDir, log)
	if errors.Is(err, store.ErrEmpty) && choice == (Choice{}) {
		return source, nil
	}
	if err == nil {
		err = source.choose(choice, settings.StatesRules)
	}
	if err != nil {
		source.Close()
	}
	return source, err
}

// OpenAllVantages is for a command that is about every vantage, and every check that was ever recorded.
// The caller must close the source.
func OpenAllVantages(settings *config.Config, log *slog.Logger) (Source, error) {
	source, err := OpenChosen(settings, Choice{}, log)
	if errors.Is(err, errWhichVantage) {
		source, err = OpenChosen(settings, Choice{Vantage: settings.Vantage}, log)
	}
	if err != nil {
		return source, err
	}
	source.Checks, err = source.EveryCheck()
	if err != nil {
		source.Close()
	}
	return source, err
}

// Close closes the store, if there is one.
func (s Source) Close() {
	if s.Store != nil {
		_ = s.Store.Close() // whatever a command writes has been committed already
	}
}

// WithExport gives the work a source that holds only an export. It imports the export into a temporary store,
// so that the same code computes the figures as for a state folder. Name is what errors call the input.
func WithExport(in io.Reader, name string, choice Choice, log *slog.Logger, work func(Source) error) error {
	const unnamed = "unnamed"
	folder, err := os.MkdirTemp("", "hpcanary-report-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	state, err := store.Open(folder, log)
	if err != nil {
		return err
	}
	defer state.Close()
	if _, err := state.ImportFrom(in, name, unnamed, nil); err != nil {
		return err
	}
	source := Source{Store: state, Vantage: unnamed, Rules: config.DefaultRules(), RulesFrom: FromDefaults, Now: time.Now()}
	if err := source.choose(choice, false); err != nil {
		return err
	}
	if len(source.Checks) == 0 {
		return errors.New(name + " holds no scheduled results; write it again with hpcanary export")
	}
	return work(source)
}

// choose sets the source's vantage, rules and checks. Unless they are chosen, it takes an import's
// vantage and rules only where this prober has none of its own.
func (s *Source) choose(choice Choice, configHasRules bool) error {
	recorded, recordedErr := s.Store.Scheduled()
	overlay, overlayErr := s.Store.Overlay()
	err := errors.Join(recordedErr, overlayErr)
	if err != nil {
		return err
	}
	own := s.Vantage
	wantsAll := choice.Vantage == config.AllVantages && recorded[config.AllVantages] == nil
	switch {
	case s.Joined != nil && choice.Vantage == "":
	case s.Joined != nil && wantsAll:
		s.Joined = yamlfile.SortedNames(s.Joined, slices.Collect(maps.Keys(recorded)))
	case wantsAll:
		s.joinAll(recorded, overlay)
	default:
		s.Joined = nil
		s.Vantage, err = chooseVantage(choice.Vantage, own, recorded, overlay.Rules)
	}
	if err != nil {
		return err
	}

	imported := overlay.RulesOf(s.Vantage)
	if choice.Rules == FromImport && imported == nil {
		return errors.New("no import has brought rules for " + s.Vantage + "; leave out --rules")
	}
	hasOnlyImportedRules := imported != nil && !configHasRules && s.Vantage != own
	if choice.Rules == FromImport || (choice.Rules == "" && hasOnlyImportedRules) {
		s.Rules = *imported
		s.RulesFrom = FromImport
		s.Checks = nil
		for _, check := range s.Rules.Checks {
			s.Checks = append(s.Checks, check.Name)
		}
	}
	var past []string
	for _, vantage := range s.Vantages() {
		past = append(past, recorded[vantage]...)
	}
	for _, check := range yamlfile.SortedNames(past) { // a check that has left the config keeps its history
		if !slices.Contains(s.Checks, check) {
			s.Checks = append(s.Checks, check)
		}
	}
	return nil
}

// joinAll is for a host that has no peers. If it has no results of its own either, it takes the rules of the first that has brought some.
func (s *Source) joinAll(recorded map[string][]string, overlay store.Overlay) {
	s.Joined = slices.Sorted(maps.Keys(recorded))
	if len(s.Joined) == 0 || recorded[s.Vantage] != nil {
		return
	}
	hasRules := func(vantage string) bool { return overlay.RulesOf(vantage) != nil }
	s.Vantage = s.Joined[max(slices.IndexFunc(s.Joined, hasRules), 0)]
}

// chooseVantage takes the names of the checks that have scheduled results, by vantage.
func chooseVantage(chosen, own string, recorded map[string][]string, imports []store.ImportedRules) (string, error) {
	vantages := slices.Sorted(maps.Keys(recorded))
	switch {
	case chosen != "":
		return chosen, yamlfile.RequireKnown("vantage", []string{chosen}, yamlfile.SortedNames(vantages, []string{own}))
	case recorded[own] != nil || len(vantages) == 0:
		return own, nil
	case len(imports) == 1 && recorded[imports[0].Vantage] != nil:
		return imports[0].Vantage, nil
	case len(vantages) == 1:
		return vantages[0], nil
	}
	return "", fmt.Errorf("%w: %s", errWhichVantage, strings.Join(vantages, ", "))
}

// PeriodOrAllTime reads a period in the zone of the source's rules. An end that is not given is open.
func (s Source) PeriodOrAllTime(when When) (results.Period, error) {
	return when.Period(results.AllTime(), s.Now.In(s.Rules.Zone()))
}
